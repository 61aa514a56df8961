module.exports = (fail) => {
  try {
    return require("@grpc/reflection");
  } catch (error) {
    return fail("@grpc/reflection", error);
  }
};
