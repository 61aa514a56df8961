module.exports = (fail) => {
  try {
    return require("zeromq");
  } catch (error) {
    return fail("zeromq", error);
  }
};
