module.exports = (fail) => {
  try {
    return require("pg");
  } catch (error) {
    return fail("pg", error);
  }
};
