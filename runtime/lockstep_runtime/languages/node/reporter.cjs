// Loaded by every Node process in the sandbox. In Jest, Vitest, Mocha, Jasmine or Node's own runner, however
// that was started, it appends the results to a file as one line of Jest's JSON. It runs under the project's
// Node, which may be old.
"use strict";
const fs = require("fs");

const ASKED = "LOCKSTEP_NODE";
// Any other first word is `run`, or a task.
const TURBO_COMMANDS = /^(bin|boundaries|daemon|gen|generate|info|ls|prune|query|telemetry|watch|--version|--help)$/;
const { report, root, selection, testFiles } = JSON.parse(process.env[ASKED] || "{}");

const text = (error) => String((error && error.stack) || error);

// Calls a function of `selector.cjs` with one part of the selection, if this run has a selection.
function narrow(name, part, ...more) {
  if (!fs.existsSync(selection)) return undefined;
  return require("./selector.cjs")[name](JSON.parse(fs.readFileSync(selection, "utf8"))[part], ...more);
}

function writeAtExit(results) {
  delete process.env[ASKED]; // a runner that one of these tests starts is not part of the suite
  process.on("exit", () => {
    const found = results();
    if (found) fs.appendFileSync(report, JSON.stringify({ ...found, root }) + "\n");
  });
}

function askForJson(flags) {
  if (process.argv.some((word) => word.startsWith("--outputFile"))) return; // it has a report of its own
  const file = `${report}.${process.pid}`;
  process.argv.splice(2, 0, ...flags(file));
  writeAtExit(() => fs.existsSync(file) && JSON.parse(fs.readFileSync(file, "utf8")));
}

function listenToMocha(Mocha) {
  const { run, loadFilesAsync } = Mocha.prototype;
  const tests = new Map();
  const broken = new Map();
  let finished = false;
  let registered = false;

  function begin() {
    if (registered) return;
    registered = true;
    writeAtExit(() => ({
      finished,
      testResults: [
        ...Array.from(tests, ([test, result]) => ({ name: test.file || "", assertionResults: [result] })),
        ...Array.from(broken, ([name, message]) => ({ name, message, status: "failed" })),
      ],
    }));
  }

  function note(test, status, error) {
    if (tests.has(test) && tests.get(test).status === "failed") return;
    // In parallel mode a test is a copy, whose parent has no title.
    const ancestorTitles = test.titlePath ? test.titlePath().slice(0, -1) : [];
    if (!test.titlePath) {
      for (let suite = test.parent; suite; suite = suite.parent) ancestorTitles.unshift(suite.title);
    }
    const invocations = 1 + (test.currentRetry ? test.currentRetry() : 0);
    const failureMessages = status === "failed" ? [text(error)] : [];
    tests.set(test, { ancestorTitles, title: test.title, status, failureMessages, invocations });
  }

  function failed(runnable, error) {
    // A hook that fails keeps its test from passing, and would itself be no test once it is fixed.
    const test = runnable.type === "test" ? runnable : runnable.ctx && runnable.ctx.currentTest;
    if (test) note(test, "failed", error);
    else broken.set(runnable.file || process.cwd(), text(error));
  }

  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = function (...given) {
      let loading = process.cwd();
      begin();
      this.suite.on("pre-require", (_, file) => (loading = file || loading));
      return loadFilesAsync.apply(this, given).catch((error) => {
        broken.set(loading, text(error));
        throw error;
      });
    };
  }
  Mocha.prototype.run = function (...given) {
    Object.assign(Mocha.prototype, { run, loadFilesAsync });
    const runner = run.apply(this, given);
    begin();
    runner.on("pass", (test) => note(test, "passed"));
    runner.on("pending", (test) => note(test, "pending"));
    runner.on("fail", failed);
    // After `--bail` or a failed hook, tests are left that nobody dropped.
    runner.on("end", () => (finished = tests.size >= runner.total));
    return runner;
  };
}

// Returns the titles of a test of `node:test`, without the characters that Node's reporters escape or drop.
function keysOf(test) {
  const key = String(test.name).replace(/&quot;|\\[bfnrtv]|[\\"\x00-\x20]/g, "");
  return test.parent ? [...keysOf(test.parent), key] : [];
}

// Returns the result of a test or suite of `node:test` as Jest would give it, or null if it never started.
function nodeTestResult(test) {
  const around = [];
  for (let each = test; each.parent; each = each.parent) around.unshift(each);
  const isSkipped = around.some((each) => each.skipped || each.isTodo || each.filtered);
  if (!isSkipped && !test.startTime && !test.error) return null;
  const status = isSkipped ? "pending" : test.passed ? "passed" : "failed";
  const failureMessages = status === "failed" ? [text((test.error && test.error.cause) || test.error)] : [];
  const ancestorTitles = around.slice(0, -1).map((each) => String(each.name));
  return { ancestorTitles, title: String(test.name), status, failureMessages };
}

// Runs in the process that `node --test` starts for one file. It records the file's tests and their results,
// because Node's reports name no files, and its default report is only for people. It skips the tests that are
// not selected, because Node's own name patterns cannot tell one subtest from its siblings.
// If a later Node changes these internals, every test of the file runs.
function watchNodeTests(file) {
  delete process.env[ASKED];
  const isSelected = narrow("nodeTestFilter", "nodeTest", file);
  const tests = [];

  function runIfSelected(...given) {
    if (this.parent && !isSelected(keysOf(this))) {
      this.skip();
      this.fn = () => {};
      this.subtests = []; // those of a skipped suite would be reported as cancelled
      for (const name of Object.keys(this.hooks || {})) if (Array.isArray(this.hooks[name])) this.hooks[name] = [];
    }
    return Object.getPrototypeOf(this).run.apply(this, given);
  }

  function init(_id, type, _trigger, test) {
    if (type !== "Test" || !["Test", "Suite"].includes(test.constructor.name)) return;
    tests.push(test);
    if (isSelected && test.run && test.skip) test.run = runIfSelected;
  }

  require("async_hooks").createHook({ init }).enable();
  const relative = require("path").relative(root, file);
  const errors = [];
  process.on("uncaughtExceptionMonitor", (error) => errors.push(text(error)));
  process.on("exit", (code) => {
    const resultsOf = (kind) =>
      tests.filter((test) => test.parent && test.constructor.name === kind).map(nodeTestResult).filter(Boolean);
    const ofSuites = [].concat(...resultsOf("Suite").map((suite) => suite.failureMessages));
    const status = code || ofSuites.length ? "failed" : "passed";
    const message = errors.concat(ofSuites).join("\n");
    const testResults = [{ name: file, status, message, assertionResults: resultsOf("Test") }];
    fs.appendFileSync(testFiles, JSON.stringify({ file: relative, tests: tests.map(keysOf), root, testResults }) + "\n");
  });
}

// Turborepo would stop at the first package that fails, and the command's options would beat the variables
// that turn its cache off and let lockstep's settings through. With `--affected`, or a filter that names a
// commit, the base and the change would run different tests.
function adjustTurbo() {
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  const words = process.argv.slice(2, end);
  if (!words.length || TURBO_COMMANDS.test(words[0])) return;
  const takesValue = (word) => word === "--cache" || word === "--env-mode";
  const namesCommit = (option) => /^(--filter|-F)=?.*\[.+\]/.test(option);
  const filtersByCommit = (at) => /^(--filter|-F)$/.test(words[at]) && namesCommit(words[at] + words[at + 1]);
  const isDropped = (word, at) =>
    /^--(cache|env-mode|continue|force|no-cache|remote-only|affected)(=|$)/.test(word) ||
    takesValue(words[at - 1]) ||
    namesCommit(word) ||
    filtersByCommit(at) ||
    filtersByCommit(at - 1);
  process.argv.splice(2, words.length, ...words.filter((word, at) => !isDropped(word, at)), "--continue");
}

// `nx affected` would run different tests on the base and on the change, so every project runs. Nx would pass
// the options that only `affected` knows on to the tests.
function adjustNx() {
  const [command, ...words] = process.argv.slice(2);
  const affected = /^affected(?::(test))?$/.exec(command);
  if (!affected && command !== "run-many") return;
  const end = words.includes("--") ? words.indexOf("--") : words.length;
  const isDropped = (word, at) =>
    /^--(base|head|files|uncommitted|untracked|nx-?[bB]ail)(=|$)/.test(word) ||
    /^--(base|head|files)$/.test(words[at - 1]);
  const kept = words.filter((word, at) => at >= end || !isDropped(word, at));
  const target = affected && affected[1] ? ["--target=test"] : [];
  process.argv.splice(2, words.length + 1, "run-many", ...target, ...kept);
}

// Nx's executor for Jest calls it as a library, so there is no command line to add options to.
function listenToJestInNx() {
  const Module = require("module");
  const load = Module._load;
  Module._load = function (request, ...more) {
    const loaded = load.call(this, request, ...more);
    if (request !== "jest" || !loaded.runCLI || !process.env[ASKED]) return loaded;
    async function runCLI(options, projects) {
      const narrowed = narrow("jestOptions", "packages", `${report}.${process.pid}.filter.cjs`, options);
      delete process.env[ASKED];
      const ran = await loaded.runCLI({ ...options, bail: 0, ...narrowed }, projects);
      const testResults = ran.results.testResults.map((file) => ({
        name: file.testFilePath,
        status: file.testExecError ? "failed" : "passed",
        message: file.failureMessage || "",
        assertionResults: file.testResults.map(({ ancestorTitles, title, status, failureMessages, invocations }) => (
          { ancestorTitles, title, status, failureMessages, invocations }
        )),
      }));
      fs.appendFileSync(report, JSON.stringify({ root, testResults }) + "\n");
      return ran;
    }
    return { __esModule: true, ...loaded, runCLI };
  };
}

function attach(program) {
  const mocha = /^(.*\/mocha)\/(bin\/_?mocha(\.js)?|lib\/cli\/cli\.js)$/.exec(program);
  const jasmine = /^(.*\/jasmine)\/bin\/jasmine\.js$/.exec(program);
  if (mocha) {
    narrow("narrowMocha", "packages", require(mocha[1]));
    listenToMocha(require(mocha[1]));
  } else if (jasmine) {
    const Jasmine = require(`${jasmine[1]}/lib/jasmine.js`);
    writeAtExit(require("./jasmine.cjs").listen(Jasmine, narrow("testFilter", "packages")));
  } else if (/\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/.test(program)) {
    narrow("narrowJest", "packages", `${report}.${process.pid}.filter.cjs`);
    askForJson((file) => ["--json", `--outputFile=${file}`]);
  } else if (/\/vitest\/vitest\.mjs$/.test(program)) {
    narrow("narrowVitest", "packages");
    askForJson((file) => ["--reporter=default", "--reporter=json", `--outputFile.json=${file}`]);
  } else if (/\/ava\/(entrypoints\/)?cli\.m?js$/.test(program)) {
    process.argv.splice(2, 0, "--tap");
  } else if (/\/turbo\/bin\/turbo$/.test(program)) {
    adjustTurbo();
  } else if (/\/nx\/(dist\/)?bin\/(nx|run-executor)\.js$/.test(program)) {
    adjustNx();
    listenToJestInNx();
  } else if (process.env.NODE_TEST_CONTEXT) {
    watchNodeTests(program);
  }
}

try {
  if (report && process.execArgv.includes("--test") && !process.env.NODE_TEST_CONTEXT) {
    narrow("narrowNodeTestFiles", "nodeTest");
  } else if (report && process.argv[1]) {
    attach(fs.realpathSync(process.argv[1]));
  }
} catch (_) {
  // The tests run all the same, and the proof says that it saw only exit codes.
}
