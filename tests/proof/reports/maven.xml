<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" version="3.0" name="shop.CalcTest" time="0.05" tests="5" errors="1" skipped="1" failures="1">
  <properties><property name="java.version" value="21"/></properties>
  <testcase name="adds" classname="shop.CalcTest" time="0.01"/>
  <testcase name="sums(int)[1]" classname="shop.CalcTest" time="0.01"/>
  <testcase name="negative" classname="shop.CalcTest" time="0.01">
    <failure message="expected: &lt;1&gt; but was: &lt;3&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[expected: <1> but was: <3>
	at shop.CalcTest.negative(CalcTest.java:14)]]></failure>
  </testcase>
  <testcase name="divides" classname="shop.CalcTest" time="0"><error message="/ by zero" type="java.lang.ArithmeticException"/></testcase>
  <testcase name="later" classname="shop.CalcTest" time="0"><skipped message="disabled"/></testcase>
</testsuite>
