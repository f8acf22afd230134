- name: compare
  intent: compare
  entities: 2
  steps:
    - {id: s1, tool: search, arguments: {query: "{entity1} {aspect}"}}
    - {id: s2, tool: search, arguments: {query: "{entity2} {aspect}"}}
- name: summarise
  intent: summarise
  steps:
    - {id: s1, tool: search, arguments: {query: "{topic}"}}
    - {id: s2, tool: search, arguments: {query: "{topic} overview"}}
- name: how-to
  intent: how_to
  steps:
    - {id: s1, tool: search, arguments: {query: "{topic} steps"}}
    - {id: s2, tool: search, arguments: {query: "{question} {s1}"}}
- name: troubleshoot
  intent: troubleshoot
  steps:
    - {id: s1, tool: search, arguments: {query: "{topic} cause"}}
    - {id: s2, tool: search, arguments: {query: "{topic} fix {s1}"}}
