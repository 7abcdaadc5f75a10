# For `box`: Kubernetes with one node, and the image localhost/levada:test made from $LEVADA_BIN.

export KUBECONFIG=$PWD/kubeconfig HOME=$PWD
image=localhost/levada:test
mount -t tmpfs none /var/lib
mount -t tmpfs none /var/log
mount --make-rshared /
# The kubelet insists on these values, so it gets private stand-ins that have them.
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    file=$(mktemp -p "$PWD")
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
ip link add d0 type bridge
ip addr add 10.78.0.1/24 dev d0
ip link set d0 up
ip route add default dev d0

mkdir cni
cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.79.0.0/24"}}]}
END
cat >containerd.toml <<END
version = 2
root = '$PWD/containerd'
[plugins.'io.containerd.internal.v1.opt']
path = '$PWD/opt'
[plugins.'io.containerd.grpc.v1.cri']
sandbox_image = '$image'
restrict_oom_score_adj = true
cni = {bin_dir = '/usr/lib/cni', conf_dir = '$PWD/cni'}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
openssl genrsa -out accounts.key 2048 2>keys.log
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens
kubectl config set-cluster testbed --server=https://127.0.0.1:6443 --certificate-authority="$PWD/pki/apiserver.crt"
kubectl config set-credentials admin --token="$token"
kubectl config set-context testbed --cluster=testbed --user=admin
kubectl config use-context testbed

etcd --data-dir /var/lib/etcd &>etcd.log &
containerd --config containerd.toml &>containerd.log &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir="$PWD/pki" --token-auth-file=tokens \
    --advertise-address=10.78.0.1 --bind-address=127.0.0.1 --authorization-mode=RBAC \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-account-issuer=https://testbed.invalid --service-cluster-ip-range=10.80.0.0/24 \
    --kubelet-preferred-address-types=InternalIP &>api.log &

# The image doubles as the pods' sandbox, hence its command.
mkdir -p image/root/{bin,etc,tmp}
(
    cd image
    chmod 1777 root/tmp
    cp "$LEVADA_BIN" root/bin/levada
    cp /bin/bash /bin/busybox root/bin
    ldd root/bin/{bash,levada} | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp --parents -t root
    for program in $(busybox --list); do [ -e "root/bin/$program" ] || ln -s busybox "root/bin/$program"; done
    tar -C root -cf layer.tar .
    cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}}
END
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$image\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
    tar -cf ../image.tar manifest.json config.json layer.tar
)
patiently ctr --namespace k8s.io images import image.tar
rm -r image image.tar

patiently kubectl get --raw /readyz
for part in controller-manager scheduler; do
    kube-$part --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 &>$part.log &
done
kubelet --kubeconfig=kubeconfig --config=kubelet.yaml --node-ip=10.78.0.1 --hostname-override=k1 &>kubelet.log &
patiently kubectl wait --for=condition=Ready node/k1
patiently kubectl get serviceaccount default
