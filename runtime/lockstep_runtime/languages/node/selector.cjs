// Makes Jest, Vitest, Mocha, Jasmine and Node's own runner run only the tests that lockstep selected.
// `reporter.cjs` loads it. It runs under the project's Node, which may be old.
//
// A selection has `tests`, each with its `titles` from the outermost suite inwards and its `files` if they are
// known, and `files` whose tests all run. All paths are absolute.
"use strict";
const fs = require("fs");
const path = require("path");

const MAX_NAMES_IN_PATTERN = 500; // each test is compared with each name
const DEFINES_TESTS = /^\s*(describe|context|suite|it|test|specify)[.(]/m;
const DEFINES_ROOT_HOOKS = /^(before|after|beforeEach|afterEach|setup|teardown|suiteSetup|suiteTeardown)\(/m;
const NAMED_AS_NODE_TEST = /(^|\/)test\/|(^|\/)test(-[^/]*)?\.\w+$|[._-]test\.\w+$/;
const VITEST_COMMANDS = ["run", "watch", "dev"];
const VITEST_SWITCHES = /^--(run|globals|dom|silent|passWithNoTests|typecheck|no-.*)$/;

const escapeRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const isInside = (file, folder) => file === folder || file.startsWith(path.join(folder, "/"));

// Returns the files that hold the selection, or null if the file of some test is not known.
function filesOf(selection) {
  if (selection.tests.some((test) => !test.files.length)) return null;
  return Array.from(new Set(selection.files.concat(...selection.tests.map((test) => test.files))));
}

// In a workspace of several packages, most runners have nothing to do, and need not even start.
function exitUnlessNeeded(selection) {
  const files = filesOf(selection);
  if (files && !files.some((file) => selection.broad || isInside(file, process.cwd()))) process.exit(0);
}

// Removes every use of an option from the command line, and returns the values that it had.
function takeOption(names, hasValue) {
  const values = [];
  for (let at = 2; at < process.argv.length && process.argv[at] !== "--"; at++) {
    const [name, ...value] = process.argv[at].split("=");
    if (!names.includes(name)) continue;
    const words = process.argv.splice(at--, hasValue && !value.length ? 2 : 1);
    values.push(value.length ? value.join("=") : words[1]);
  }
  return values;
}

const selectsByName = (selection) =>
  // One pattern applies to every file.
  !selection.broad && !selection.files.length && selection.tests.length <= MAX_NAMES_IN_PATTERN;

// Returns the pattern for the names of the selected tests that also match the command's `own` patterns.
function namePattern(selection, own) {
  const conditions = own.map((pattern) => `(?=[^]*?(?:${pattern}))`).join("");
  const names = selection.tests.map((test) => test.titles.map(escapeRegExp).join("(?: | > )"));
  return `^${conditions} *(?:${names.join("|")})$`;
}

function namePatternOption(selection) {
  if (!selectsByName(selection)) return [];
  const own = takeOption(["-t", "--testNamePattern", "--test-name-pattern"], true);
  return [`--testNamePattern=${namePattern(selection, own)}`];
}

function writeJestFilter(files, scratchFile) {
  // Jest 30 expects paths from a filter and earlier versions expect objects. Each ignores the other kind.
  // Jest keeps only those of its own test files that the filter returns.
  const filtered = [...files, ...files.map((test) => ({ test }))];
  fs.writeFileSync(scratchFile, `module.exports = async () => (${JSON.stringify({ filtered })});`);
}

function narrowJest(selection, scratchFile) {
  exitUnlessNeeded(selection);
  // A few tests never reach a coverage threshold, and a failure would stop the rest of a script.
  takeOption(["--coverage", "--collectCoverage", "--passWithNoTests"], false);
  const options = ["--coverage=false", "--passWithNoTests", ...namePatternOption(selection)];
  const files = filesOf(selection);
  if (files) {
    writeJestFilter(files, scratchFile);
    takeOption(["--filter"], true);
    options.push(`--filter=${scratchFile}`);
  }
  process.argv.splice(2, 0, ...options);
}

// Returns the options that narrow a Jest which is called as a library with the options `own`.
function jestOptions(selection, scratchFile, own) {
  const options = { coverage: false, collectCoverage: false, passWithNoTests: true };
  if (selectsByName(selection)) options.testNamePattern = namePattern(selection, [own.testNamePattern || ""]);
  const files = filesOf(selection);
  if (files) writeJestFilter(files, scratchFile);
  return files ? { ...options, filter: scratchFile } : options;
}

function narrowVitest(selection) {
  exitUnlessNeeded(selection);
  takeOption(["--coverage", "--coverage.enabled", "--passWithNoTests"], false);
  const options = ["--coverage.enabled=false", "--passWithNoTests=true", ...namePatternOption(selection)];
  let words = process.argv.slice(2);
  let files = filesOf(selection);
  if (files) {
    // Vitest runs the files that match any filter, so ours replace the command's own.
    const isValue = (at) => at > 0 && /^-[^=]+$/.test(words[at - 1]) && !VITEST_SWITCHES.test(words[at - 1]);
    const isFilter = (word, at) => !word.startsWith("-") && !VITEST_COMMANDS.includes(word) && !isValue(at);
    const own = words.filter(isFilter).map((word) => path.normalize(word).toLowerCase());
    if (own.length) files = files.filter((file) => own.some((word) => file.toLowerCase().includes(word)));
    if (!files.length) process.exit(0);
    words = words.filter((word, at) => !isFilter(word, at));
  }
  const end = words.includes("--") ? words.indexOf("--") : words.length;
  words.splice(end, 0, ...options, ...(files || []));
  process.argv = process.argv.slice(0, 2).concat(words);
}

// Returns a function that says whether the test of this file, with these titles, has to run.
function testFilter(selection) {
  exitUnlessNeeded(selection);
  const files = filesOf(selection);
  if (!files && selection.broad) return () => true;
  const whole = new Set(selection.broad ? files || [] : selection.files);
  const wanted = new Set();
  for (const test of selection.tests) {
    for (const file of test.files.length ? test.files : [""]) wanted.add(`${file}\n${test.titles.join(" ")}`);
  }
  return (file, titles) => {
    const title = titles.filter(Boolean).join(" ");
    return whole.has(file) || wanted.has(`${file}\n${title}`) || wanted.has(`\n${title}`);
  };
}

function narrowMocha(selection, Mocha) {
  const isSelected = testFilter(selection);
  process.argv.push("--no-parallel"); // in parallel mode, only the workers see the tests
  const files = filesOf(selection);

  // Mocha also loads its setup files as test files, and those must stay.
  function isNeeded(file) {
    if (!files || files.includes(path.resolve(file))) return true;
    const text = fs.readFileSync(file, "utf8");
    return !DEFINES_TESTS.test(text) || DEFINES_ROOT_HOOKS.test(text);
  }

  function prune(suite) {
    suite.tests = suite.tests.filter((test) => isSelected(test.file, test.titlePath()));
    suite.suites.forEach(prune);
  }

  const { run, loadFilesAsync } = Mocha.prototype;
  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = function (...given) {
      this.files = this.files.filter(isNeeded);
      return loadFilesAsync.apply(this, given);
    };
  }
  Mocha.prototype.run = function (...given) {
    Object.assign(Mocha.prototype, { run, loadFilesAsync });
    this.options.failZero = false;
    if (files || !selection.broad) prune(this.suite);
    return run.apply(this, given);
  };
}

// Replaces the paths that `node --test` was given with the selected files among them.
function narrowNodeTestFiles(selection) {
  const files = filesOf(selection);
  if (!files) return;
  const given = process.argv.slice(1);
  const isGiven = (file) => (word) => {
    const place = path.resolve(word);
    if (/[*?[{]/.test(word)) return Boolean(path.matchesGlob) && path.matchesGlob(file, place);
    const isNamedAsTest = NAMED_AS_NODE_TEST.test(path.relative(process.cwd(), file));
    return file === place || (isInside(file, place) && isNamedAsTest);
  };
  const kept = files.filter((file) => fs.existsSync(file) && (given.length ? given : ["."]).some(isGiven(file)));
  if (kept.length) process.argv.splice(1, given.length, ...kept.map((file) => path.relative("", file)));
  else if (!selection.broad) process.exit(0);
}

// Returns a function that says whether the test of `node:test` with these keys has to run in this process.
// A test's suites and parents have to run for its sake, and its subtests are part of it.
function nodeTestFilter(selection, file) {
  if (selection.broad || selection.files.includes(file)) return () => true;
  const selected = new Set();
  const around = new Set();
  for (const { titles } of selection.tests) {
    selected.add(titles.join("\n"));
    titles.forEach((_, at) => around.add(titles.slice(0, at + 1).join("\n")));
  }
  return (keys) =>
    around.has(keys.join("\n")) || keys.some((_, at) => selected.has(keys.slice(0, at + 1).join("\n")));
}

module.exports = {
  narrowJest,
  jestOptions,
  narrowVitest,
  narrowMocha,
  narrowNodeTestFiles,
  nodeTestFilter,
  testFilter,
};
