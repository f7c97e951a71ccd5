# Moves the Deployment of lookonce.yaml onto GPUs, one for each pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lookonce
spec:
  # Kubernetes would otherwise call a first start on TensorRT a failed rollout.
  progressDeadlineSeconds: 3900
  # A new pod can have its GPU only once an old one has let go.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: lookonce
          image: lookonce:cuda
          resources:
            # The cores decode images for the GPU.
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: "1"}
          # Up to an hour, for TensorRT to build its engines.
          startupProbe:
            periodSeconds: 2
            failureThreshold: 1800
