description: On a label, write the issue up and file it in an outside tracker.
on: {label: ai-track}
limits: {turns: 20, budget-usd: 1}
deny-tools: [run, run_tests]
stages: [{prompt: "Write this issue up for another team: a short title, and a report that names the code at fault."}]
answer: {title: text, report: text}
outputs: [comment]
after:
  tracker:
    secrets: [TRACKER_URL, TRACKER_TOKEN]  # for GitLab, https://HOST/api/v4/projects/ID/issues
    shell: python
    run: |
      import json, os, textwrap, urllib.request as http
      result = json.load(open(os.environ["LOCKSTEP_RESULT"], "rb"))
      answer, link = result["record"]["answer"], result["urls"]["ticket"] or "a local run"
      title = answer["title"][:200].replace("@", "@\u200b")  # the model's text must mention nobody
      issue = {"title": title, "description": f"From {link}\n\n" + textwrap.indent(answer["report"], "    ")}  # a code block
      headers = {"Authorization": "Bearer " + os.environ["TRACKER_TOKEN"], "Content-Type": "application/json"}
      http.urlopen(http.Request(os.environ["TRACKER_URL"], json.dumps(issue).encode(), headers))
