module.exports = (fail) => {
  try {
    return require("@platformatic/kafka");
  } catch (error) {
    return fail("@platformatic/kafka", error);
  }
};
