apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  index.html: Hello from the first commit
