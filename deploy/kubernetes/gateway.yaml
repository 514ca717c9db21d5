apiVersion: v1
kind: Namespace
metadata:
  name: smartperfetto
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gateway, namespace: smartperfetto}
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: smartperfetto}
spec:
  selector: {app.kubernetes.io/name: smartperfetto-gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: smartperfetto}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: smartperfetto-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: smartperfetto-gateway}
    spec:
      serviceAccountName: gateway
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45  # longer than SMARTPERFETTO_DRAIN_S
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: smartperfetto/gateway
          ports:
            - {name: http, containerPort: 3000}
          envFrom:
            - configMapRef: {name: gateway}
          env:
            - {name: SMARTPERFETTO_SANDBOX, value: kubernetes}
            - {name: SMARTPERFETTO_BACKEND_DATA_DIR, value: /tmp/data}
            - {name: SMARTPERFETTO_API_KEY_FILE, value: /secrets/api_key}
            - {name: SMARTPERFETTO_MASTER_KEY_FILE, value: /secrets/master_key}
            - {name: SMARTPERFETTO_DATABASE_URL_FILE, value: /secrets/database_url}
            - {name: SMARTPERFETTO_S3_SECRET_ACCESS_KEY_FILE, value: /secrets/s3_secret_access_key}
            - name: SMARTPERFETTO_KUBERNETES_CANARY_HOST
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: policy, mountPath: /policy, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: secrets
          secret: {secretName: gateway, defaultMode: 0440}
        - name: policy
          configMap: {name: policy, optional: true}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
