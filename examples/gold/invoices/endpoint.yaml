# The same invoices, read by a small model behind llama.cpp:
#   llama-server --model SmolLM2-135M-Instruct.gguf --port 8080 --ctx-size 12288 --parallel 8
name: invoices-smollm2
model:
  endpoint: http://127.0.0.1:8080/v1
  name: SmolLM2-135M-Instruct
  parameters: {temperature: 0, seed: 0, max_tokens: 400, response_format: {type: json_object}}
  concurrency: 8
  timeout: 1800
records: invoices.jsonl
schema: schema.json
levels: [messy]
