module.exports = (fail) => {
  try {
    return require("amqplib");
  } catch (error) {
    return fail("amqplib", error);
  }
};
