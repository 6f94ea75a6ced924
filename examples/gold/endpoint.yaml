# A small model behind llama.cpp:
#   llama-server --model SmolLM2-135M-Instruct.gguf --port 8080 --ctx-size 8192
name: smollm2
model:
  endpoint: http://127.0.0.1:8080/v1
  name: SmolLM2-135M-Instruct
  parameters: {temperature: 0, seed: 0, max_tokens: 1200}
  timeout: 900
levels: [messy]
