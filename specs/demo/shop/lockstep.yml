forge: github
policy: ../standards/policy.yml
test: python3 check.py
reports: [junit.xml]
strategies:
  fix:
    limits:
      turns: 40
