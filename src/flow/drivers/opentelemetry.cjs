module.exports = (fail) => {
  try {
    return require("@opentelemetry/api");
  } catch (error) {
    return fail("@opentelemetry/api", error);
  }
};
