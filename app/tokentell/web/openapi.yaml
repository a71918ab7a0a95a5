openapi: 3.1.0
info:
  title: tokentell
  description: >-
    Exact token counts for open-weight models, and generation that is billed at the same count.
    Conversations are spelled as in the OpenAI and Anthropic APIs, so only their outline is given here.
    A field that is not listed is accepted.
  license: {name: MIT, identifier: MIT}
security: [{bearer: []}, {apiKey: []}]

paths:
  /v1/tokenize:
    post:
      operationId: tokenize
      summary: Count a text, or a Chat Completions conversation
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/ChatConversation"]
              required: [model]
              properties:
                text: {type: [string, "null"], description: Counted as it is. It wins over `messages`.}
            example: {model: SmolLM2-135M-Instruct, text: "Hello, world"}
      responses:
        "200":
          description: The count
          content:
            application/json:
              schema:
                type: object
                required: [model, tokens]
                additionalProperties: false
                properties: {model: &string {type: string}, tokens: &count {type: integer, minimum: 0}}
        <<: &bodyErrors
          "400": &error {$ref: "#/components/responses/Error"}
          "401": *error
          "403": *error
          "413": *error
          "415": *error
          "422": *error
          "503": &later {$ref: "#/components/responses/RetryLater"}

  /v1/tokenize/batch:
    post:
      operationId: tokenizeBatch
      summary: Count up to 10,000 texts or conversations for one model
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [model, items]
              properties:
                model: &model {$ref: "#/components/schemas/ModelName"}
                items:
                  type: array
                  maxItems: 10000
                  items: {description: A string or a /v1/tokenize body. A wrong one gets an error of its own.}
                format:
                  <<: &format {enum: [chat, messages, responses, auto, null]}
                  description: With it, an item is read as a line of a data set.
                totals: {type: [boolean, "null"]}
      responses:
        "200":
          description: A count or an error for each item, in order
          content:
            application/json:
              schema:
                type: object
                required: [model, results]
                additionalProperties: false
                properties:
                  model: *string
                  results:
                    type: array
                    items:
                      oneOf:
                        - {type: object, required: [tokens], properties: {tokens: *count}}
                        - $ref: "#/components/schemas/Error"
                  totals: {$ref: "#/components/schemas/Totals"}
        <<: *bodyErrors

  /v1/fit:
    post:
      operationId: fit
      summary: Drop a request's oldest turns until it fits
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [format, request, max_tokens]
              additionalProperties: false
              properties:
                format: {enum: [chat, messages, responses, auto]}
                request: {type: [object, array], description: "A request's body, or a list of messages"}
                max_tokens: &budget {type: integer, minimum: 1, maximum: 1000000000}
                model: &optionalModel {anyOf: [*model, {type: "null"}]}
            example:
              format: chat
              max_tokens: 100
              request: {model: SmolLM2-135M-Instruct, messages: [{role: user, content: Hello}]}
      responses:
        "200":
          description: The request that fits, its count, and what was dropped
          content:
            application/json:
              schema:
                type: object
                required: [model, request, tokens, dropped]
                additionalProperties: false
                properties:
                  model: *string
                  request: {type: object}
                  tokens: *count
                  dropped:
                    type: object
                    required: [items, tokens]
                    additionalProperties: false
                    properties:
                      items: {type: array, items: *count, description: Indices in `messages` or `input`}
                      tokens: *count
        "404": *error
        <<: *bodyErrors

  /v1/split:
    post:
      operationId: split
      summary: Split a text into chunks that each fit
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [model, text, max_tokens]
              additionalProperties: false
              properties: {model: *model, text: *string, max_tokens: *budget}
            example: {model: SmolLM2-135M-Instruct, text: Jam is sweet. Figs dry well., max_tokens: 6}
      responses:
        "200":
          description: The chunks, which join back to the text
          content:
            application/json:
              schema:
                type: object
                required: [model, chunks]
                additionalProperties: false
                properties:
                  model: *string
                  chunks:
                    type: array
                    items:
                      type: object
                      required: [text, tokens]
                      additionalProperties: false
                      properties: {text: *string, tokens: *count}
        <<: *bodyErrors

  /v1/messages/count_tokens:
    post:
      operationId: countTokens
      summary: Count an Anthropic Messages request
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MessagesConversation"}}}
      responses:
        "200":
          description: The count
          content:
            application/json:
              schema:
                type: object
                required: [input_tokens]
                additionalProperties: false
                properties:
                  input_tokens: *count
                  input_tokens_as_sent:
                    type: integer
                    description: What the request is billed. Given only where `thinking` or `tool_choice` changes that.
        <<: *bodyErrors

  /v1/responses/input_tokens:
    post:
      operationId: inputTokens
      summary: Count an OpenAI Responses request
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ResponsesConversation"}}}
      responses:
        "200":
          description: The count
          content:
            application/json:
              schema:
                type: object
                required: [object, input_tokens]
                additionalProperties: false
                properties: {object: {const: response.input_tokens}, input_tokens: *count}
        "404": *error
        <<: *bodyErrors

  /v1/inspect:
    post:
      operationId: inspect
      summary: Where a request's tokens go, and why the cache missed
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              anyOf: [{required: [format, request]}, {required: [model, text]}]
              properties:
                model: *optionalModel
                text: &optionalString {type: [string, "null"]}
                format: *format
                request: &conversation {type: [object, array, "null"]}
                previous: *conversation
                previous_format: *format
                include: {type: [array, "null"], maxItems: 3, items: {enum: [prompt, ids, pieces]}}
                models: {type: [array, "null"], maxItems: 64, items: *model}
                options: {type: [array, "null"], maxItems: 16, items: {type: object}}
                efforts:
                  type: [array, "null"]
                  maxItems: 7
                  items: {enum: [none, minimal, low, medium, high, xhigh, max]}
            example:
              model: SmolLM2-135M-Instruct
              format: chat
              previous: {messages: [{role: user, content: Hi}]}
              request: {messages: [{role: user, content: Hello}]}
              include: [prompt, ids, pieces]
              efforts: [none]
      responses:
        "200":
          description: The count, its parts, and what else was asked for
          content: {application/json: {schema: {$ref: "#/components/schemas/Inspection"}}}
        "404": *error
        <<: *bodyErrors

  /v1/chat/completions:
    post:
      operationId: chatCompletion
      summary: Generate, as OpenAI Chat Completions
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/ChatConversation", $ref: "#/components/schemas/Sampling"]
              required: [model, messages]
              properties:
                messages: {type: array}
                max_tokens: &cap {type: [integer, "null"], minimum: 1}
                max_completion_tokens: *cap
                reasoning_effort: *optionalString
                response_format: &optionalObject {type: [object, "null"]}
      responses:
        "200":
          description: The reply, whole or streamed
          content:
            text/event-stream: &events {schema: {description: The API's own server-sent events}}
            application/json:
              schema:
                type: object
                required: [id, object, created, model, choices, usage]
                properties:
                  id: *string
                  object: {const: chat.completion}
                  created: *count
                  model: *string
                  choices: &objects {type: array, items: {type: object}}
                  usage:
                    type: object
                    required: [prompt_tokens, completion_tokens, total_tokens, prompt_tokens_details]
                    properties:
                      prompt_tokens: *count
                      completion_tokens: *count
                      total_tokens: *count
                      prompt_tokens_details: &cached
                        {type: object, required: [cached_tokens], properties: {cached_tokens: *count}}
                      completion_tokens_details: &reasoning
                        {type: object, required: [reasoning_tokens], properties: {reasoning_tokens: *count}}
        <<: &generationErrors
          <<: *bodyErrors
          "402": *error
          "404": *error
          "429": *later
          "502": *error
          "504": *error

  /v1/messages:
    post:
      operationId: createMessage
      summary: Generate, as Anthropic Messages
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/MessagesConversation", $ref: "#/components/schemas/Sampling"]
              required: [model]
              properties: {model: *model, max_tokens: *cap, thinking: *optionalObject, diagnostics: *optionalObject}
      responses:
        "200":
          description: The reply, whole or streamed
          content:
            text/event-stream: *events
            application/json:
              schema:
                type: object
                required: [id, type, role, model, content, stop_reason, usage]
                properties:
                  id: *string
                  type: {const: message}
                  role: {const: assistant}
                  model: *string
                  content: *objects
                  stop_reason: {enum: [end_turn, max_tokens, stop_sequence, tool_use, refusal]}
                  usage:
                    type: object
                    required: [input_tokens, cache_read_input_tokens, cache_creation_input_tokens, output_tokens]
                    additionalProperties: *count
        <<: *generationErrors

  /v1/responses:
    post:
      operationId: createResponse
      summary: Generate, as OpenAI Responses
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/ResponsesConversation", $ref: "#/components/schemas/Sampling"]
              properties:
                max_output_tokens: *cap
                reasoning: *optionalObject
                text: *optionalObject
                prompt_cache_options: *optionalObject
                store: {type: [boolean, "null"], default: true}
      responses:
        "200":
          description: The reply, whole or streamed
          content:
            text/event-stream: *events
            application/json:
              schema:
                type: object
                required: [id, object, status, model, output, usage]
                properties:
                  id: *string
                  object: {const: response}
                  status: {enum: [completed, incomplete]}
                  model: *string
                  output: *objects
                  usage:
                    type: object
                    required: [input_tokens, output_tokens, total_tokens, input_tokens_details]
                    properties:
                      input_tokens: *count
                      output_tokens: *count
                      total_tokens: *count
                      input_tokens_details: *cached
                      output_tokens_details: *reasoning
        <<: *generationErrors

  /v1/models:
    get:
      operationId: listModels
      summary: List the models
      responses:
        "200":
          description: One page, which has them all
          content:
            application/json:
              schema:
                type: object
                required: [object, data, has_more, first_id, last_id]
                additionalProperties: false
                properties:
                  object: {const: list}
                  data: {type: array, items: {$ref: "#/components/schemas/Model"}}
                  has_more: {const: false}
                  first_id: *optionalString
                  last_id: *optionalString
        <<: &keyErrors {"401": *error, "503": *later}

  /v1/models/{name}:
    get:
      operationId: getModel
      summary: Describe one model
      parameters: [{name: name, in: path, required: true, schema: *model}]
      responses:
        "200":
          description: The model
          content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
        "403": *error
        "404": *error
        <<: *keyErrors

  /v1/responses/{response_id}:
    parameters: [{name: response_id, in: path, required: true, schema: *string}]
    get:
      operationId: getResponse
      summary: Fetch a response that is stored for this key
      responses:
        "200":
          description: The response, as it ended
          content:
            application/json:
              schema:
                type: object
                required: [id, object, status, model, output]
                properties:
                  id: *string
                  object: {const: response}
                  status: {enum: [completed, incomplete, failed, cancelled]}
                  model: *string
                  output: *objects
        "400": *error
        "404": *error
        <<: *keyErrors
    delete:
      operationId: deleteResponse
      summary: Delete a stored response
      responses:
        "200":
          description: It is gone
          content:
            application/json:
              schema:
                type: object
                required: [id, object, deleted]
                properties: {id: *string, object: {const: response.deleted}, deleted: {const: true}}
        "404": *error
        <<: *keyErrors

  /v1/usage:
    get:
      operationId: getUsage
      summary: This key's generations, newest first, and their sums
      parameters:
        - &from {name: from, in: query, description: The first day in UTC, schema: &date {type: string, format: date}}
        - &to {name: to, in: query, description: "The last day, which is included", schema: *date}
        - &modelFilter {name: model, in: query, schema: *string}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - &after {name: after, in: query, description: The `last_id` of the page before, schema: *string}
      responses:
        "200":
          description: A page of rows. The sums cover all pages.
          content:
            application/json:
              schema:
                type: object
                required: [object, data, has_more, last_id, totals, by_date, by_model, by_miss_cause]
                additionalProperties: false
                properties: &usageReport
                  object: {const: list}
                  data: {type: array, items: {$ref: "#/components/schemas/UsageRow"}}
                  has_more: &boolean {type: boolean}
                  last_id: *optionalString
                  totals: &sums {$ref: "#/components/schemas/Sums"}
                  by_date: {type: array, items: {allOf: [*sums], required: [date], properties: {date: *date}}}
                  by_model: {type: array, items: {allOf: [*sums], required: [model], properties: {model: *string}}}
                  by_miss_cause:
                    description: Ranked by the money lost
                    type: array
                    items:
                      allOf: [*sums]
                      required: [miss_cause, miss_place, advice]
                      properties:
                        miss_cause: &missCause {$ref: "#/components/schemas/MissCause"}
                        miss_place: *optionalString
                        advice: *optionalString
        "400": *error
        <<: *keyErrors

  /v1/balance:
    get:
      operationId: getBalance
      summary: This key's balance, budget and rate limit
      responses:
        "200":
          description: Credit and balance are null for a key that is not prepaid
          content:
            application/json:
              schema:
                type: object
                required: [object, key_id, prepaid, balance_nanodollars, held_nanodollars, requests_per_minute]
                additionalProperties: false
                properties:
                  object: {const: balance}
                  key_id: *string
                  prepaid: *boolean
                  credit_nanodollars: &optionalCount {type: [integer, "null"], minimum: 0}
                  credit_usd: &optionalDollars {type: [number, "null"], minimum: 0}
                  balance_nanodollars: *optionalCount
                  balance_usd: *optionalDollars
                  monthly_budget_nanodollars: *optionalCount
                  monthly_budget_usd: *optionalDollars
                  budget_left_nanodollars: *optionalCount
                  budget_left_usd: *optionalDollars
                  held_nanodollars: *count
                  held_usd: &dollars {type: number, minimum: 0}
                  requests_per_minute: *count
        <<: *keyErrors

  /admin/keys:
    post:
      operationId: createKey
      summary: Make a key. The /admin routes exist only where the operator has set an admin key
      security: &admin [{adminKey: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                credit_usd: &optionalAmount {type: [number, string, "null"], minimum: 0}
                <<: &policy
                  name: {type: string, minLength: 1, description: No other working key may have it}
                  models: {type: [array, "null"], minItems: 1, items: *model, description: Null is all}
                  expires_at: {type: [string, "null"], examples: ["2027-03-31", "2027-03-31T18:00:00Z", 90d]}
                  monthly_budget_usd: *optionalAmount
                  requests_per_minute: {type: [integer, "null"], minimum: 1, maximum: 1000000000}
            example: {name: alice, models: [SmolLM2-135M-Instruct], monthly_budget_usd: 50}
      responses:
        "201": &newKey
          description: The key's record, and this once the key itself
          content:
            application/json:
              schema: {allOf: [&key {$ref: "#/components/schemas/Key"}], required: [key], properties: {key: *string}}
        <<: &adminErrors
          <<: *bodyErrors
          "404": *error
          "409": *error
    get:
      operationId: listKeys
      summary: List the stored keys
      security: *admin
      responses:
        "200":
          description: All of them, revoked ones too
          content:
            application/json:
              schema: {type: object, required: [data], properties: {data: {type: array, items: *key}}}
        <<: *keyErrors

  /admin/keys/{handle}:
    parameters: &handle [{name: handle, in: path, required: true, description: An id or a name, schema: *string}]
    get:
      operationId: getKey
      summary: Describe one key
      security: *admin
      responses: &keyRecord
        "200": {description: The key's record, content: {application/json: {schema: *key}}}
        <<: *adminErrors
    patch:
      operationId: changeKey
      summary: Change a key's name or policy. A field that is left out stays, and null lifts a limit
      security: *admin
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, additionalProperties: false, properties: *policy}}}
      responses: *keyRecord

  /admin/keys/{handle}/credit:
    parameters: *handle
    post:
      operationId: creditKey
      summary: Add to a key's balance, or with a negative amount take from it
      security: *admin
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          description: A retry with the same one adds nothing
          schema: {type: string, minLength: 1, maxLength: 200}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount_usd]
              additionalProperties: false
              properties: {amount_usd: {type: [number, string]}}
      responses: *keyRecord

  /admin/keys/{handle}/rotate:
    parameters: *handle
    post:
      operationId: rotateKey
      summary: Replace a key with one that has its id, policy, balance and log
      security: *admin
      responses: {"200": *newKey, <<: *adminErrors}

  /admin/keys/{handle}/revoke:
    parameters: *handle
    post: {operationId: revokeKey, summary: Stop a key for good, security: *admin, responses: *keyRecord}

  /admin/usage:
    get:
      operationId: getAllUsage
      summary: Every key's generations, newest first, and their sums
      security: *admin
      parameters: [{name: key, in: query, description: An id or a name, schema: *string}, *from, *to, *modelFilter, *limit, *after]
      responses:
        "200":
          description: As /v1/usage, with the fields that are for the operator only
          content:
            application/json:
              schema:
                type: object
                required: [object, data, has_more, last_id, totals, by_date, by_model, by_miss_cause, by_key]
                additionalProperties: false
                properties:
                  <<: *usageReport
                  by_key: {type: array, items: {allOf: [*sums], required: [key_id, key_name]}}
        <<: *adminErrors

  /healthz:
    get:
      operationId: health
      summary: Whether the service answers
      security: []
      responses:
        "200": &status
          description: It does
          content:
            application/json: {schema: {type: object, required: [status], properties: {status: *string}}}

  /readyz:
    get:
      operationId: readiness
      summary: Whether its database answers too
      security: []
      responses: {"200": *status, "503": *later}

  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics, where the operator has set a token
      security: [{metricsToken: []}]
      responses:
        "200": {description: This host's, content: {text/plain: {schema: *string}}}
        "401": *error
        "404": *error

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: x-api-key}
    adminKey: {type: http, scheme: bearer}
    metricsToken: {type: http, scheme: bearer}

  responses:
    Error:
      description: The message names the cause
      headers: {X-Request-Id: {schema: *string}}
      content: &errorBody {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    RetryLater:
      description: The same call can succeed later
      headers: {X-Request-Id: {schema: *string}, Retry-After: {required: true, schema: *count}}
      content: *errorBody

  schemas:
    ModelName:
      type: string
      description: An id or an alias, in any letter case
      examples: [SmolLM2-135M-Instruct]

    Content:
      description: A text, or a list of parts
      type: [string, array, "null"]
      items: {type: object, required: [type], properties: {type: *string}}

    ChatConversation:
      type: object
      properties:
        model: *model
        messages:
          type: [array, "null"]
          items:
            type: object
            required: [role]
            properties:
              role: {enum: [system, developer, user, assistant, tool, function]}
              content: &content {$ref: "#/components/schemas/Content"}
        tools: &tools {type: [array, "null"], items: {type: object}}

    MessagesConversation:
      type: object
      required: [messages]
      properties:
        model: *optionalModel
        system: *content
        messages:
          type: array
          items:
            type: object
            required: [role]
            properties: {role: {enum: [system, developer, user, assistant]}, content: *content}
        tools: *tools

    ResponsesConversation:
      type: object
      required: [model]
      properties:
        model: *model
        instructions: *optionalString
        input: {type: [string, array, "null"], items: {type: object}}
        previous_response_id: *optionalString
        tools: *tools

    Sampling:
      type: object
      properties:
        stream: {type: [boolean, "null"]}
        temperature: {type: [number, "null"]}
        top_p: {type: [number, "null"]}
        top_k: {type: [integer, "null"]}

    Model:
      type: object
      required: [id, object, type, aliases, context_window, endpoints, capabilities, pricing]
      additionalProperties: false
      properties:
        id: *string
        object: {const: model}
        type: {const: model}
        display_name: *string
        owned_by: *string
        created: *count
        created_at: &time {type: string, format: date-time}
        lifecycle: {const: active}
        aliases: &strings {type: array, items: *string}
        context_window: *optionalCount
        loaded: *boolean
        left_out:
          description: What its prompt format has no place for. Null until that is loaded.
          type: [array, "null"]
          items: &leftOut {enum: [tools, calls]}
        endpoints: *strings
        capabilities: {type: object, required: [prompt_caching, vision], additionalProperties: *boolean}
        pricing:
          type: object
          required: [input_per_million_usd, cached_input_per_million_usd, output_per_million_usd]
          additionalProperties: *optionalDollars

    Totals:
      type: object
      required: [model, records, tokens, percentiles, context_window, over_window, first_over_window]
      additionalProperties: false
      properties:
        model: *string
        records: *count
        tokens: *count
        percentiles: {type: [object, "null"], additionalProperties: *count}
        context_window: *optionalCount
        over_window: *count
        first_over_window: {type: array, items: {type: object, properties: {index: *count, tokens: *count}}}
        input_cost_nanodollars: *optionalCount
        input_cost_usd: *optionalDollars

    Inspection:
      type: object
      required: [model, tokens, context_window, context_share, parts, left_out, forecast]
      additionalProperties: false
      properties:
        model: *string
        tokens: *count
        context_window: *optionalCount
        context_share: {type: [number, "null"]}
        format: {enum: [chat, messages, responses]}
        generation_refusal: {type: string, description: Why a generation would refuse one of its options.}
        left_out: {description: What the request has and its prompt lacks., type: array, items: *leftOut}
        parts:
          type: array
          items:
            type: object
            required: [type, tokens]
            additionalProperties: false
            properties:
              <<: &place
                type: {enum: [system, tool, message, image, framing, text]}
                path: *string
                role: *string
                name: *string
                preview: *string
              tokens: *count
              reasoning_tokens: *count
        forecast:
          type: [object, "null"]
          additionalProperties: false
          properties:
            cached_tokens: *count
            input_cost_nanodollars: *optionalCount
            input_cost_usd: *optionalDollars
            uncached_input_cost_nanodollars: *optionalCount
            uncached_input_cost_usd: *optionalDollars
        divergence:
          type: [object, "null"]
          required: [cause, detail, token, place, excerpt, cached_tokens_lost]
          additionalProperties: false
          properties:
            cause: *missCause
            detail: *string
            token: *count
            place: {type: [object, "null"], properties: {<<: *place, in: {enum: [previous, request]}}}
            excerpt: {type: object, required: [shared, previous, request], additionalProperties: *string}
            cached_tokens_lost: *count
            lost_nanodollars: *optionalCount
            lost_usd: *optionalDollars
        models: &alternatives
          type: array
          items:
            type: object
            required: [tokens]
            properties:
              model: *string
              options: {type: object}
              effort: *string
              tokens: *optionalCount
              error: *string
              left_out: {type: array, items: *leftOut}
        options: *alternatives
        prompt: *string
        ids: {type: array, items: *count}
        pieces: {type: [array, "null"], items: *string}

    UsageRow:
      type: object
      required: [request_id, time, model, endpoint, outcome, input_tokens, output_tokens, cost_nanodollars]
      additionalProperties: false
      properties:
        request_id: *string
        time: *time
        key_id: *string
        model: *string
        endpoint: *string
        outcome: {enum: [completed, hung_up, out_of_credit, failed, unfinished]}
        miss_cause: *missCause
        miss_place: *optionalString
        key_name: {<<: *optionalString, description: &operators Only under /admin}
        engine_prompt_tokens: {<<: *optionalCount, description: *operators}
        engine_cached_tokens: {<<: *optionalCount, description: *operators}
        drift_tokens: {type: [integer, "null"], description: *operators}
        <<: &figures
          input_tokens: *count
          cached_tokens: *count
          output_tokens: *count
          reasoning_tokens: *count
          billed_tokens: *count
          cost_nanodollars: *count
          cost_usd: *dollars
          saved_nanodollars: *optionalCount
          saved_usd: *optionalDollars
          lost_tokens: *optionalCount
          lost_nanodollars: *optionalCount
          lost_usd: *optionalDollars

    Sums:
      type: object
      required: [requests, input_tokens, cached_tokens, cost_nanodollars, saved_nanodollars, cache_hit_rate]
      properties:
        requests: *count
        <<: *figures
        cache_hit_rate: {type: number, minimum: 0, maximum: 1}
        top_miss_cause: *missCause

    MissCause:
      description: Null is a full hit, or with a null `lost_tokens`, a call that was not compared
      enum:
        - model_changed
        - reasoning_effort_changed
        - tool_choice_changed
        - response_format_changed
        - system_changed
        - tools_changed
        - messages_changed
        - image_changed
        - reasoning_dropped
        - framing_changed
        - shorter_than_one_block
        - new_conversation
        - expired
        - engine_missed
        - null

    Key:
      type: object
      required: [id, name, status, models, expires_at, monthly_budget_usd, balance_usd]
      properties:
        id: *string
        name: *string
        status: {enum: [active, expired, revoked]}
        created_at: *time
        revoked_at: &optionalTime {type: [string, "null"], format: date-time}
        expires_at: *optionalTime
        models: {type: [array, "null"], items: *string}
        requests_per_minute: *optionalCount
        credit_nanodollars: *optionalCount
        credit_usd: *optionalDollars
        balance_nanodollars: *optionalCount
        balance_usd: *optionalDollars
        monthly_budget_nanodollars: *optionalCount
        monthly_budget_usd: *optionalDollars
        spent_this_month_nanodollars: *count
        spent_this_month_usd: *dollars

    Error:
      type: object
      required: [error]
      additionalProperties: false
      properties:
        type: {const: error, description: Only in Anthropic's shape}
        error:
          type: object
          required: [type, message]
          additionalProperties: false
          properties:
            type:
              enum:
                - invalid_request_error
                - authentication_error
                - billing_error
                - permission_error
                - not_found_error
                - rate_limit_error
                - api_error
            message: *string
            code: {enum: [context_length_exceeded, model_not_found, insufficient_quota, previous_response_not_found]}
            param: *string
            status: {type: integer, description: Only in a batch}
