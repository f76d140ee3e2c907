/**
 * The options for a client that reaches no server, because a provider answers its model calls. Each has a `fetch` of its
 * own, by which a cache tells such clients apart.
 */
export function offlineOptions(where: string): { apiKey: string; baseURL: string; fetch(): Promise<Response> } {
  const error = { message: `${where}: a provider answers this client's model calls, and nothing else is answered` }
  return {
    apiKey: 'none',
    baseURL: 'http://provider.invalid',
    fetch: async () => Response.json({ error }, { status: 404 }),
  }
}
