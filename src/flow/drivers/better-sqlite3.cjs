module.exports = (fail) => {
  try {
    return require("better-sqlite3");
  } catch (error) {
    return fail("better-sqlite3", error);
  }
};
