# The same invoices, read by a small model behind llama.cpp:
#   llama-server --model SmolLM2-135M-Instruct.gguf --port 8080 --ctx-size 4096 --parallel 2
name: invoices-smollm2
model:
  endpoint: http://127.0.0.1:8080/v1
  name: SmolLM2-135M-Instruct
  parameters: {temperature: 0, seed: 0, max_tokens: 400}
  concurrency: 2
  timeout: 900
records: invoices.jsonl
schema: schema.json
levels: [clean, messy]
