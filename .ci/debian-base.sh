# Sourced by the scripts that build images with no registry and no Docker engine.
# Needs root, and Debian's buildah and mmdebstrap.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root="$work/storage" --runroot="$work/run" "$@"; }

# debian_container PACKAGE,...: sets $container to a minimal Debian with these packages, whose files are cached.
debian_container() {
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/podfit
    files=$cache/debian-$(echo "$1" | tr , +).tar
    if [ ! -e "$files" ]; then
        mkdir -p "$cache"
        mmdebstrap --quiet --variant=essential --include="$1" --format=tar --dpkgopt=force-unsafe-io \
            --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
            --dpkgopt='path-exclude=/usr/lib/jvm/*/jmods/*' bookworm "$files.partial"
        mv "$files.partial" "$files"
    fi
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$files" /
    buildah config --env PATH=/usr/local/bin:/usr/bin:/bin "$container"
}

# save_image NAME ARCHIVE: for `ctr -n k8s.io images import` or `kind load image-archive`.
save_image() {
    mkdir -p "$(dirname "$2")"
    rm -f "$2"
    buildah push --quiet "$1" "docker-archive:$2:$1"
}
