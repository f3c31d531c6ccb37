export async function init(_: object): Promise<void> {}
