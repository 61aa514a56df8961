export const version2 = `
`;
