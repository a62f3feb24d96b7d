// Runs GitHub's own workflow parser and expression evaluator. It reads a JSON list of requests from
// standard input, and prints a JSON list of answers. Its one argument is the node_modules folder.
import { readFileSync } from "node:fs";
import { register } from "node:module";
import { pathToFileURL } from "node:url";

// The parser is written for bundlers, and imports JSON files without the attribute that Node requires.
const hooks = `export async function resolve(specifier, context, next) {
  const found = await next(specifier, context);
  return found.url.endsWith(".json") ? { ...found, importAttributes: { type: "json" } } : found;
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);

const load = (name) => import(pathToFileURL(`${process.argv[2]}/@actions/${name}/dist/index.js`));
const { parseWorkflow, convertWorkflowTemplate, NoOperationTraceWriter } = await load("workflow-parser");
const { Lexer, Parser, Evaluator, data } = await load("expressions");

function evaluate(token, contexts, cancelled) {
  if (token.expression === undefined) return new data.StringData(token.value);
  // These are the runner's to supply. `success()` is implied where a condition names none of them.
  const passed = Object.values(contexts.needs).every((job) => job.result === "success");
  const statuses = { always: true, cancelled, success: passed && !cancelled };
  const functions = Object.entries(statuses).map(([name, value]) => ({
    name,
    minArgs: 0,
    maxArgs: 0,
    call: () => new data.BooleanData(value),
  }));
  const tree = new Parser(new Lexer(token.expression).lex().tokens, Object.keys(contexts), functions).parse();
  const values = JSON.parse(JSON.stringify(contexts), data.reviver);
  return new Evaluator(tree, values, new Map(functions.map((each) => [each.name, each]))).evaluate();
}

async function answer({ text, github, endings = {}, outputs = {}, cancelled = false }) {
  const parsed = parseWorkflow({ name: "workflow.yml", content: text }, new NoOperationTraceWriter());
  const workflow = parsed.value && (await convertWorkflowTemplate(parsed.context, parsed.value));
  const errors = parsed.context.errors.getErrors().map((error) => error.message);
  if (errors.length || !github) return { errors };

  const contexts = { github, inputs: github.event.inputs ?? {}, needs: {} };
  const results = {};
  for (const job of workflow.jobs) {
    const needed = (name) => ({ result: results[name], outputs: outputs[name] ?? {} });
    const needs = Object.fromEntries((job.needs ?? []).map(({ value }) => [value, needed(value)]));
    const isCancelled = cancelled && Object.keys(results).length > 0;
    const condition = evaluate(job.if, { ...contexts, needs }, isCancelled).coerceString();
    const runs = !["false", "", "0"].includes(condition);
    results[job.id.value] = runs ? (endings[job.id.value] ?? "success") : "skipped";
  }
  const group = evaluate(workflow.concurrency.find("group"), contexts, false).coerceString();
  return { errors, results, group };
}

const answers = [];
for (const request of JSON.parse(readFileSync(0, "utf8"))) answers.push(await answer(request));
console.log(JSON.stringify(answers));
