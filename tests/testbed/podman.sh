# Podman with a store of its own, its service for Docker's client, and a registry on port 5000.
# The image `small` has only BusyBox; `full` adds bash and Python; `dash` has only that shell.

cat >containers.conf <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
[network]
network_config_dir = "$PWD/networks"
END
printf '[storage]\ndriver = "overlay"\ngraphroot = "%s"\nrunroot = "/run/podman-store"\n' "$PWD/store" >storage.conf
printf '[[registry]]\nlocation = "localhost:5000"\ninsecure = true\n' >registries.conf
export CONTAINERS_CONF=$PWD/containers.conf CONTAINERS_STORAGE_CONF=$PWD/storage.conf
export CONTAINERS_REGISTRIES_CONF=$PWD/registries.conf APPTAINER_CACHEDIR=$PWD/apptainer
# Podman keeps a cache here whatever its settings say.
mkdir -p /var/lib/containers && mount -t tmpfs none /var/lib/containers

with_libraries() {
    local root=$1
    shift
    { printf '%s\n' "$@" && ldd "$@" | grep -o '/[^ ]* ' || true; } | sort -u | xargs cp -L --parents -t "$root"
}
mkdir -p {small,dash}/{bin,etc,tmp,var/tmp,proc,sys,dev} small/opt/tools
cp /bin/busybox small/bin
for name in $(busybox --list | grep -vx busybox); do ln -s busybox "small/bin/$name"; done
printf '#!/bin/sh\necho from the image\n' | install /dev/stdin small/opt/tools/greet
echo root:x:0:0::/root:/bin/sh | tee dash/etc/passwd >small/etc/passwd
echo root:x:0: | tee dash/etc/group >small/etc/group
cp -a small full
python=$(realpath /usr/bin/python3)
library=/usr/lib/$(basename "$python")
with_libraries full /bin/bash "$python"
ln -s "$python" full/bin/python3
tar -c --exclude={test,'config-*',lib2to3,pydoc_data,unittest,asyncio} "$library" 2>/dev/null | tar -x -C full
with_libraries dash /bin/dash
ln -s dash dash/bin/sh

for image in small full dash; do
    tar -c -C $image . | podman import --quiet --change 'ENV PATH=/opt/tools:/bin' \
        --change 'ENV FLAVOUR=plain' --change 'ENTRYPOINT ["false"]' - localhost/$image
    podman save --quiet --output $image.tar localhost/$image
    apptainer --silent build --mksquashfs-args '-noD -noF' $image.sif docker-archive:$image.tar
done
tar -c -C small . | podman import --quiet --change 'ENV PATH=/bin' --change 'ENV FLAVOUR=pulled' - localhost/far
podman push --quiet localhost/far oci:registry
podman rmi localhost/far
python3 "$(dirname "$0")/registry.py" registry 5000 &>registry.log &
podman system service --time 0 "unix://$PWD/docker.sock" &>service.log &
patiently test -S docker.sock
patiently busybox wget -O /dev/null http://localhost:5000/v2/
