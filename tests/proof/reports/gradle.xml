<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CartTest" tests="3" skipped="1" failures="1" errors="0" timestamp="2026-01-01T00:00:00" hostname="runner" time="0.03">
  <properties/>
  <testcase name="totals()" classname="shop.CartTest" time="0.01"/>
  <testcase name="negative()" classname="shop.CartTest" time="0.01">
    <failure message="expected: &lt;1&gt; but was: &lt;3&gt;" type="org.opentest4j.AssertionFailedError">expected: &lt;1&gt; but was: &lt;3&gt;</failure>
  </testcase>
  <testcase name="later()" classname="shop.CartTest" time="0.0"><skipped/></testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
