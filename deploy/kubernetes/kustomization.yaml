# The GPU variant: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [lookonce.yaml]
patches:
  - path: gpu-patch.yaml
