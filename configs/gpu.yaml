# vLLM, FAISS, the embedder and the verifier on one card. Dockerfile.cuda starts this.
http_options: {host: 127.0.0.1, port: 8000}
controller_options:
  runtime_env: {env_vars: {RAY_SERVE_ENABLE_HA_PROXY: "1"}}
logging_config: {log_level: WARNING, enable_access_log: false}
applications:
  - name: cag
    import_path: cag_serve.app:build
    args:
      model:
        engine: vllm
        name: Qwen/Qwen3-4B-Instruct-2507
        context: 16384
        gpu:
          memory_share: 0.9 # of the card, for the models, the encoders and FAISS together
          tensor_parallel: 1
      knowledge:
        sources: [docs]
        top_k: 5
      # Needed to listen beyond loopback:
      # auth:
      #   keys: [{key_env: CAG_API_KEY, admin: true}]
