# Two replicas under KubeRay, each with vLLM on a card of its own. This example has not been run.
# It needs KubeRay 1.6, NVIDIA's device plugin, the image of Dockerfile.cuda, PostgreSQL, and a Secret
# named cag-serve with CAG_API_KEY and PGPASSWORD. Clients call cag-serve-serve-svc on port 8000.
# Ray's other ports run any code that they are sent: keep them closed with a NetworkPolicy.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: cag-serve
spec:
  upgradeStrategy: {type: None} # a second cluster, for an upgrade, would need as many cards again
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    logging_config: {log_level: WARNING, enable_access_log: false}
    applications:
      - name: cag
        import_path: cag_serve.app:build
        args:
          replicas: 2
          data_dir: /data
          database_url: postgresql://cag@postgres/cag
          model:
            engine: vllm
            name: Qwen/Qwen3-4B-Instruct-2507
            context: 16384
          knowledge:
            sources: []
          auth:
            keys: [{key_env: CAG_API_KEY, admin: true}]
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0"} # no replica runs on the head
      template:
        spec:
          containers:
            - &container
              name: ray
              image: cag-serve:cuda
              envFrom: [{secretRef: {name: cag-serve}}]
              env: [{name: RAY_USAGE_STATS_ENABLED, value: "0"}]
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
    workerGroupSpecs:
      - groupName: replicas
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - <<: *container
                resources:
                  requests: {cpu: "6", memory: 24Gi}
                  limits: {memory: 24Gi, nvidia.com/gpu: 1}
                volumeMounts: [{name: models, mountPath: /models}]
            volumes: [{name: models, emptyDir: {}}] # a claim here spares each new pod the download
