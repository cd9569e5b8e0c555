# One job on a Ray cluster of its own, for KubeRay 1.6 or later. docs/guides/cluster.md has the
# steps. It passes KubeRay's schema, but has not been run on Kubernetes. Fill in every REPLACE first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: turnnat
spec:
  # Relative paths are on the volume.
  entrypoint: >-
    turnnat run /opt/turnnat/jobs/score_corpus.yaml --base-dir /data
    --set manifest=calls.csv results=results
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay gives every pod this Secret's `auth_token`.
    authOptions: {mode: token, secretName: turnnat-ray-token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        # The head plans and reduces. With no CPUs to offer, it is never given a shard.
        num-cpus: "0"
        object-store-memory: "268435456"
        # The image also holds the file that stops the head's probes of cloud metadata addresses.
        disable-usage-stats: "true"
      template:
        spec:
          nodeSelector: &cpu_nodes {REPLACE-label: REPLACE-cpu-pool}
          # Choose an account that may write to the volume.
          securityContext: &account {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
          volumes: &volumes
            - name: data
              # Every pod mounts it, so the claim must be ReadWriteMany.
              persistentVolumeClaim: {claimName: REPLACE-claim}
          containers:
            - name: head
              image: &image REPLACE-registry/turnnat-ray:cpu
              env: &no_reports
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
              volumeMounts: &mounts
                - {name: data, mountPath: /data}
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams:
          object-store-memory: "268435456"
        template:
          spec:
            nodeSelector: *cpu_nodes
            securityContext: *account
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                env: *no_reports
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "8", memory: 12Gi}
      # These start only for a job that sets `device=cuda wait_for_nodes=true`.
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams:
          object-store-memory: "3489660928"
        template:
          spec:
            nodeSelector: {REPLACE-label: REPLACE-gpu-pool}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            securityContext: *account
            volumes: *volumes
            containers:
              - name: worker
                image: REPLACE-registry/turnnat-ray:cuda
                env: *no_reports
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
  # KubeRay's default pod for sending the job would ignore the node selector.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      nodeSelector: *cpu_nodes
      securityContext: *account
      containers:
        - name: submitter
          image: *image
          resources:
            limits: {cpu: 500m, memory: 1Gi}
