<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="2" failures="0" errors="0" name="jevtime">
  <testsuite tests="2" failures="0" errors="0" name="jevtime.check" skipped="0" time="0">
    <testcase classname="jevtime.check" name="rules: on_time&gt;=95%" time="0">
      <system-out>ok: rules, on_time&gt;=95%. Found: 100.0%, with 95% bounds of 97.0% to 100.0%.</system-out>
    </testcase>
    <testcase classname="jevtime.check" name="rules: accuracy&gt;=60%" time="0">
      <system-out>ok: rules, accuracy&gt;=60%. Found: 71.0%, with 95% bounds of 63.1% to 77.8%.</system-out>
    </testcase>
  </testsuite>
</testsuites>
