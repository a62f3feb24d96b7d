// Collects a result for each of Jasmine's specs, and leaves out those that lockstep did not select.
// `reporter.cjs` loads it. It runs under the project's Node, which may be old.
"use strict";
const path = require("path");

const text = (error) => String((error && error.stack) || error);
const messagesOf = (result) =>
  (result.failedExpectations || []).map(({ message, stack }) => [message, stack].filter(Boolean).join("\n"));

// Returns a function that gives the results in the form of Jest's JSON, or null if no spec file was reached.
function listen(Jasmine, isSelected) {
  const { loadSpecs } = Jasmine.prototype;
  const places = new Map(); // the file and the titles of each suite and spec, by its id
  const specs = new Map(); // the ids of the specs in each suite, at any depth
  const results = new Map();
  const broken = new Map();
  let started = false;
  let finished = false;

  // Returns the ids of the specs in a suite or spec that `file` has defined.
  function locate(node, file, around) {
    const titles = [...around, String(node.description)];
    places.set(node.id, { file, titles });
    if (!node.children) return [node.id];
    specs.set(node.id, [].concat(...node.children.map((child) => locate(child, file, titles))));
    return specs.get(node.id);
  }

  // Only newer versions say which file a spec is in, so the files are loaded one at a time.
  // Older versions load them without a promise, and do not wait for one.
  function loadEach(runner, [file, ...rest]) {
    if (!file) return watch(runner.env);
    const name = path.resolve(file);
    function loaded() {
      broken.delete(name);
      for (const node of runner.env.topSuite().children) if (!places.has(node.id)) locate(node, name, []);
      return loadEach(runner, rest);
    }
    function failed(error) {
      broken.set(name, text(error));
      throw error;
    }
    broken.set(name, "The process ended while this file was loading.");
    runner.specFiles = [file];
    let loading;
    try {
      loading = loadSpecs.call(runner);
    } catch (error) {
      failed(error);
    }
    return loading && loading.then ? loading.then(loaded, failed) : loaded();
  }

  function specDone(result) {
    // A helper file can define specs too.
    const { file, titles } = places.get(result.id) || { file: "", titles: [result.fullName] };
    const failureMessages = result.status === "failed" ? messagesOf(result) : [];
    const test = { ancestorTitles: titles.slice(0, -1), title: titles[titles.length - 1], failureMessages };
    results.set(result.id, { name: file, assertionResults: [{ ...test, status: result.status }] });
  }

  // An error outside any spec, as in `afterAll`, counts against its file. One in `beforeAll` fails every spec.
  function suiteDone(result) {
    const hasFailed = (id) => results.has(id) && results.get(id).assertionResults[0].status === "failed";
    const own = specs.get(result.id) || [];
    if (!messagesOf(result).length || (own.length && own.every(hasFailed))) return;
    const { file } = places.get(result.id) || { file: process.cwd() };
    broken.set(file, messagesOf(result).join("\n"));
  }

  function jasmineDone(result) {
    suiteDone(result || {});
    // After `--fail-fast`, specs are left that nobody dropped.
    finished = Array.from(places.keys()).every((id) => specs.has(id) || results.has(id));
  }

  function watch(env) {
    env.addReporter({ specDone, suiteDone, jasmineDone });
    if (!isSelected || !env.configuration) return;
    const { specFilter } = env.configuration();
    const isWanted = ({ id }) => !places.has(id) || isSelected(places.get(id).file, places.get(id).titles);
    env.configure({ specFilter: (spec) => isWanted(spec) && specFilter(spec) });
  }

  // In parallel mode, only the workers see the specs.
  process.argv = process.argv.filter((word) => !word.startsWith("--parallel="));
  Jasmine.prototype.loadSpecs = function () {
    Jasmine.prototype.loadSpecs = loadSpecs; // a Jasmine that one of these specs starts is not part of the suite
    started = true;
    for (const node of this.env.topSuite().children) locate(node, "", []);
    return loadEach(this, this.specFiles);
  };
  return () => {
    const files = Array.from(broken, ([name, message]) => ({ name, message, status: "failed" }));
    return started ? { finished, testResults: [...results.values(), ...files] } : null;
  };
}

module.exports = { listen };
