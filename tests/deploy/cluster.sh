#!/bin/sh
# `cluster.sh FOLDER COMMAND...` starts a one-node cluster with FOLDER's images, and runs COMMAND beside it.
# It must be process 1 of new namespaces (see scripts/test-kubernetes), so that everything goes when it exits.
# Its network does not enforce NetworkPolicy.
set -eu
[ $$ = 1 ] || { echo "Run scripts/test-kubernetes instead." >&2; exit 1; }
work=$1 node=10.200.0.1 here=$PWD
shift
cd "$work"

hostname node
for folder in /run /var/log /var/lib/cni; do mkdir -p $folder && mount -t tmpfs tmpfs $folder; done
mkdir kubelet && mount --bind kubelet kubelet && mount --make-rshared /
mount -t tmpfs tmpfs /sys/fs/cgroup
controllers=$(cut -d: -f2 /proc/self/cgroup | grep .) || { echo "This test cluster needs cgroup v1." >&2; exit 1; }
for controller in $controllers; do
    mkdir "/sys/fs/cgroup/${controller#name=}"
    case $controller in name=*) options=none,$controller ;; *) options=$controller ;; esac
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controller#name=}"
done
# The kubelet insists on these values. It is shown them, and the machine's stay as they are.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

# With no kube-proxy, the API server holds the address of the `kubernetes` Service itself.
ip link set lo up
ip link add node type bridge
ip address add $node/24 dev node
ip address add 10.96.0.1/32 dev node
ip link set node up
ip route add default via $node

openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=cluster -keyout key.pem -out cert.pem \
    -addext "subjectAltName=IP:$node,IP:10.96.0.1" 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
export KUBECONFIG="$work/kubeconfig"
cat >kubeconfig <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "clusters": [{"name": "test", "cluster": {"server": "https://$node:443", "certificate-authority": "$work/cert.pem"}}],
 "users": [{"name": "test", "user": {"token": "$token"}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}
END
mkdir cni
cat >cni/10-pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "10.201.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
root = "$work/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/smartperfetto/pause:test"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$work/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
protectKernelDefaults: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true}
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: $work/plugins
resolvConf: ""
END

start() { "$@" >"$1.log" 2>&1 & }
await() {
    for _ in $(seq 240); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done
    echo "The cluster did not come up: $*" >&2
    exit 1
}
start etcd --data-dir etcd --unsafe-no-fsync
start containerd --config containerd.toml
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address $node \
    --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-cluster-ip-range 10.96.0.0/24 --kubelet-preferred-address-types InternalIP \
    --service-account-issuer cluster --service-account-key-file cert.pem --service-account-signing-key-file key.pem
await ctr version
for image in image-*.tar; do ctr --namespace k8s.io images import "$image" >/dev/null && rm "$image"; done
await kubectl get --raw /readyz
start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --root-ca-file cert.pem
start kube-scheduler --kubeconfig kubeconfig --leader-elect=false
start kubelet --kubeconfig kubeconfig --config kubelet.yaml --root-dir "$work/kubelet" --cert-dir "$work/kubelet/pki" \
    --node-ip $node
kubelet=$!
await kubectl wait --for condition=Ready node/node

cd "$here"
status=0
NODE_ADDRESS=$node "$@" || status=$?
kill $kubelet
# Cgroups outlive the namespace, so end the containers and remove theirs.
for task in $(ctr --namespace k8s.io tasks list --quiet); do
    ctr --namespace k8s.io tasks delete --force "$task" >/dev/null 2>&1 || :
done
find /sys/fs/cgroup/*/k8s.io -depth -type d -exec rmdir {} + 2>/dev/null || :
exit $status
