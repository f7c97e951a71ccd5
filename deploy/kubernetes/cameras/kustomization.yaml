# A server with cameras. It has a name of its own, so that it can run beside that of lookonce.yaml.
# kubectl kustomize --load-restrictor LoadRestrictionsNone deploy/kubernetes/cameras | kubectl apply -f -
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../lookonce.yaml, volume.yaml]
nameSuffix: -cameras
labels:
  - {pairs: {app: lookonce-cameras}, includeSelectors: true}
patches:
  # - path: ../gpu-patch.yaml
  - path: patch.yaml
