# What an operator can do about each reason for a miss, and for not storing an answer.
reasons:
  - when: [nothing similar]
    do: Nothing like it is stored in this request's scope yet. Warm the cache or pin an answer to spare the first asker.
  - when: [no exact match]
    do: Set cache.semantic to true, so that rewordings can hit.
  - when: [it can match only exactly]
    do: The question is too long or too unusual to match by meaning. If it holds pasted context, mark the question with cag.question.
  - when: [it differs only in scope]
    do: Send the same system prompt, options, earlier turns and user as the stored request, or pin the answer for the whole tenant.
  - when: [a fresh answer was asked for]
    do: "Leave out Cache-Control: no-cache, and /fresh."
  - when: [logprobs need a fresh generation]
    do: Leave out logprobs.
  - when: [it joined a generation under way]
    do: Nothing. It shared another request's generation, and cost nothing more.
  - when: [its answer expired]
    do: Raise cache.ttl and cache.max_ttl, or pin the answer.
  - when: ["the model failed, so an expired answer was served"]
    do: Look for the upstream's error in the log, or add model.fallbacks.
  - when: [its answer is older than max-age]
    do: Raise max-age in the request's Cache-Control.
  - when: [its answer was retired, invalidated, its entry has no answer that can be served]
    do: The stored answer was withdrawn, marked wrong or has lapsed. The next one takes its place; pin an answer to choose it yourself.
  - when: [a source changed, a new source applies, a source changed meanwhile]
    do: Nothing. The documents have changed, and the next answer is written from them as they are now.
  - when: [its tool call is longer than max_tokens]
    do: Raise max_tokens.
  - when: [a tool call is replayed only for the very same request]
    do: Nothing. Another question may need other arguments.
  - when: [the database is unavailable, its answer could not be read, storing it failed, the lookup failed]
    do: See /health and the log for the cause.
  - when: [the lookup passed its deadline, too many lookups are waiting, too many checks are under way]
    do: The server is overloaded. Add replicas or cores, or raise cache.lookup_deadline.

  - when:
      - not confident enough
      - not similar enough
      - no stored answer is likely enough to pay for a check
    do: If the nearest answer does serve it, pin that answer for this question. More traffic, a cheap checker or a higher cache.error_budget lets more rewordings hit.
  - when:
      - a number, date, code, symbol or negation differs
      - a name or unit differs
      - the text filled into a template differs
      - another kind of question
      - the same words in other roles
      - opposite words
      - the tense, the person or what can or must be differs
      - an inference model sees a difference
      - another answer is about as near
      - a word has taken the place of another
      - it adds something to the questions that the answer is known to serve
    do: The nearest question may ask something else. If the two do mean the same, pin the answer for this one, or list the words in cache.glossary.
  - when: [the models do not read its language]
    do: Use a checker, or a cache.embedder and cache.judge that read this language.
  - when:
      - the answer repeats details of another question
      - the answer follows instructions that this question lacks
    do: The stored answer was written for one asker. Pin a general answer if one would serve them all.
  - when: [no answer has yet been shown to hold for these variables]
    do: Nothing yet. An answer is shared once fresh answers for other values have agreed with it.
  - when: [an answer from another conversation or prompt needs a check]
    do: Only a check can carry an answer across scopes, and only-if-cached makes none. A pin needs no check.

  - when: [the checker would decide]
    do: Ask the checker to see its verdict.
  - when:
      - the checker passed no stored answer
    do: If an answer that it was shown does serve, pin that answer for this question.
  - when: [the stored answer meets only a part of the question]
    do: Nothing. The model wrote only the rest, and the whole is stored.
  - when: [it begins with a pinned answer]
    do: Pin an answer to the whole question, if it is asked often.
  - when: [its answer needs a check before it is first reused]
    do: Ask once without only-if-cached, or pin the answer.
  - when: [the checker says that its answer must not be reused]
    do: It may be a secret, personal, momentary or invented. Pin an answer if a fixed one would do.
  - when:
      - it may differ for each asker or moment, and no checker can tell
      - without a checker, a decline is replayed only for the same question
    do: See checker in /cag/stats for why there is no working checker.
  - when: [its answer is about another version]
    do: Nothing. Each version has answers of its own.
  - when: [the checker is down, the check gave no verdict, the check gave no verdict in time]
    do: Look for the checker's error in the log, or raise checker.deadline.
  - when: [the question addresses the checker, the answer or its question addresses the checker]
    do: Nothing. A question that may dictate a verdict is never checked.
  - when: [audits show more errors than the budget allows]
    do: Look at the review queue, and name a stronger checker. Semantic hits return after 100 held-back ones in a row were right.
  - when: [it was chosen for an audit]
    do: Nothing. Audits measure the error; cache.audit_rate sets how many there are.
  - when: ["shadow mode: it would have hit"]
    do: Set cache.shadow to false to serve it.

  - when: [it was cut off]
    do: Raise max_tokens, so that the answer can finish and be stored.
  - when: [it is below cache.admit_after or cache.admit_cost]
    do: Lower cache.admit_after or cache.admit_cost.
  - when: [its ttl is 0]
    do: Raise cag.ttl in the request, or the max_age of its source.
  - when: [the upstream's Cache-Control forbids it]
    do: If such answers may be shared, have the upstream stop marking them private or no-store.
  - when: [it must differ for each asker, it holds only for the moment, it holds more than text]
    do: Nothing. Such an answer must not be sent twice. Pin one if a fixed answer would do.
  - when:
      - it is empty
      - it reports a failure
      - the same text was given to unrelated questions
      - it breaks the response format
      - it lacks the tool call that was demanded
      - its tool call fits none of the tools
    do: The model's reply was not a usable answer. Check the upstream and the prompt.
  - when: [the planner failed, the plan ran out of time, a tool failed]
    do: Look for the error in the log, and at the limits under agent.
  - when: [a tool that acts was withheld, a tool's result is not cacheable]
    do: Nothing, unless the tool only reads and its results keep. Then say so under agent.tools.
  - when: [the question has a pinned answer]
    do: Correct or drop the pin to change what is served.
  - when: [a pin that it was not checked against may answer it]
    do: Nothing. A similar question was pinned meanwhile, and the next asker may get that answer.
  - when: [its asker has been erased, its question has been dropped]
    do: Nothing. It was removed while its answer was being written.

# By the part of its scope in which a request differs from one that is stored.
scope:
  - when: [system prompt, variables]
    do: Send the same system prompt, or name the values that vary in it, in cache.variables or cag.variables.
  - when: [history]
    do: An answer crosses to another conversation only after a check. Use a checker, or pin the answer.
  - when: [end user]
    do: If the upstream answers all users alike, set model.personal to false.
  - when: [namespace, collections]
    do: Send the same cag.namespace and cag.collections, if the two requests may share answers.
  - when: [context, attachments, tool results]
    do: The question came with other material, so it needs an answer of its own.
  - when: [model, text completion, speaker]
    do: Send the same model, to the same route, with the same role and name.
  - when: [options, temperature, top_p, seed, stop, "n", tools, tool_choice, response_format,
           reasoning_effort, frequency_penalty, presence_penalty, logit_bias]
    do: Have all clients send the same options, or none.
