<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="2" failures="1" errors="0" time="0.01">
  <testsuite name="calc" tests="2" disabled="0" errors="0" failures="1">
    <testcase name="tests::adds" classname="calc" time="0.003"/>
    <testcase name="tests::negative" classname="calc" time="0.003"><failure type="test failure">assertion failed</failure></testcase>
  </testsuite>
</testsuites>
