description: Tell a chat channel about each new issue that is urgent.
on: [issue]
limits: {turns: 10, budget-usd: 0.5}
stages: [{prompt: "Decide whether this issue is urgent: an outage, lost data or a security hole. Give a short reason."}]
answer: {urgent: boolean, reason: text}
outputs: []
after:
  chat:
    if-answer: {urgent: true}
    secrets: [CHAT_WEBHOOK_URL]  # an incoming webhook of Slack, Mattermost or Google Chat
    shell: python
    run: |
      import html, json, os, urllib.request as http
      result = json.load(open(os.environ["LOCKSTEP_RESULT"], "rb"))
      answer, link = result["record"]["answer"], result["urls"]["ticket"] or ""
      # A stranger may have steered the reason, so it must mention nobody and hide no link.
      reason = html.escape(answer["reason"], quote=False).replace("@", "@\u200b").replace("](", "] (")
      body = json.dumps({"text": f"Urgent: {link}\n{reason}"}).encode()
      http.urlopen(http.Request(os.environ["CHAT_WEBHOOK_URL"], body, {"Content-Type": "application/json"}))
