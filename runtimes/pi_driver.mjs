// Runs Pi's agent loop for runtimes/pi.py: one line of JSON in for each job, and one line out.
import { createInterface } from "node:readline";
import { Agent } from "@earendil-works/pi-agent-core";

const realStream = async (api) => (await import(`@earendil-works/pi-ai/api/${api}`)).streamSimple;

async function fakeStream(text) {
  const { createModels, fauxAssistantMessage, fauxProvider } = await import("@earendil-works/pi-ai");
  const faux = fauxProvider();
  const models = createModels();
  models.setProvider(faux.provider);
  faux.setResponses([fauxAssistantMessage(text)]);
  return (_, context, options) => models.streamSimple(faux.getModel(), context, options);
}

function tool(url, prefix, name) {
  const execute = async (id, args) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: args } });
    const { result, error } = await (await fetch(url, { method: "POST", body })).json();
    if (error) throw new Error(error.message);
    return result;
  };
  return { name: prefix + name, label: name, description: name, parameters: { type: "object" }, execute };
}

for await (const line of createInterface({ input: process.stdin })) {
  const job = JSON.parse(line);
  const stream = await (job.fakeAnswer ? fakeStream(job.fakeAnswer) : realStream(job.model.api));
  const tools = job.tools.map((name) => tool(job.toolsUrl, job.prefix, name));
  const agent = new Agent({
    initialState: { systemPrompt: job.system, model: job.model, tools, messages: job.messages },
    streamFn: (model, context, options) => stream(model, context, { ...options, ...job.options }),
    getApiKey: () => job.key,
    identity: { attribution: null },
  });
  await agent.prompt(job.prompt);
  console.log(JSON.stringify({ messages: agent.state.messages, error: agent.state.errorMessage }));
}
