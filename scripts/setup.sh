# Sourced by the other scripts, which set `root`. Each step does nothing when what it installs is there.
venv=$root/.venv
unset PYTHONDONTWRITEBYTECODE  # or every start would compile every import again

say() { printf '%s\n' "$*" >&2; }
die() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }

# quietly COMMAND...: show its output only if it fails.
quietly() { output=$("$@" 2>&1 </dev/null) || die "$output
Failed: $*"; }

# debian PROGRAM:PACKAGE...: install the package of each program that is missing.
debian() {
    missing=
    for pair; do has "${pair%:*}" || missing="$missing ${pair#*:}"; done
    [ -n "$missing" ] || return 0
    [ "$(id -u)" = 0 ] && has apt-get || die "Install these packages, then run this again:$missing"
    say "Installing$missing (apt-get)"
    apt-get update >/dev/null 2>&1 || :  # one source that is out of reach should not stop the others
    quietly env DEBIAN_FRONTEND=noninteractive \
        apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=600 $missing
}

# conda NAME PROGRAM PACKAGE...: install conda-forge's packages in .venv/NAME, if PROGRAM is missing.
conda() {
    prefix=$venv/$1 program=$2
    shift 2
    has "$program" || [ -x "$prefix/bin/$program" ] || {
        has micromamba || die "Install $* (or micromamba, which gets them from conda-forge), then run this again."
        say "Installing $* (conda-forge)"
        quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
    }
}

stamp() { echo "$root" | cat - "$root/pyproject.toml" "$root/requirements.txt" | cksum; }

# ready NAME: whether python_packages NAME has run since the dependencies or the checkout's place last changed.
ready() { [ -x "$venv/bin/python" ] && [ -f "$venv/ready-$1" ] && [ "$(cat "$venv/ready-$1")" = "$(stamp)" ]; }

make_venv() {
    [ -x "$venv/bin/python" ] && [ -x "$venv/bin/uv" ] && return
    for python in python3 python3.13 python3.12 python3.11 ""; do
        [ -n "$python" ] || die "Install Python 3.11 or later, then run this again."
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    "$python" -c 'import ensurepip' 2>/dev/null || debian ensurepip:python3-venv
    say "Making $venv"
    quietly "$python" -m venv "$venv"
    sed -n '/^uv==/,/[^\\]$/p' "$root/requirements.txt" >"$venv/uv.txt"
    quietly "$venv/bin/python" -m pip install --require-hashes --no-compile --requirement "$venv/uv.txt"
}

# python_packages NAME [UV OPTION...]: install the project into .venv, with the versions and hashes of the lock.
python_packages() (
    name=$1
    shift
    ready "$name" && exit
    make_venv
    say "Installing the Python packages (uv)"
    cd "$root"
    export VIRTUAL_ENV="$venv"
    quietly "$venv/bin/uv" pip install --requirements pyproject.toml --constraints requirements.txt --require-hashes "$@"
    quietly "$venv/bin/uv" pip install --no-deps --build-constraints requirements.txt --editable .
    stamp >"$venv/ready-$name"
)

# finish PID...: wait for them all, and fail if any did.
finish() {
    failed=0
    for pid; do wait "$pid" || failed=1; done
    return $failed
}

# Starts a private engine, which leaves the machine's network alone and is stopped on exit, unless one answers.
# Its images are kept for the next run, so runs take turns.
docker_engine() {
    engine_answers && return
    [ "$(id -u)" = 0 ] || die "Start Docker, or run this as root so that it can start a private engine."
    debian dockerd:docker.io
    engine_answers && return  # under systemd, installing it starts it
    engine_data=/var/cache/smartperfetto-test-engine engine_run=$(mktemp -d)
    exec 9>"$engine_data.lock"
    flock --nonblock 9 || { say "Waiting for another run to finish with $engine_data"; flock 9; }
    say "Starting a private Docker engine"
    export DOCKER_HOST="unix://$engine_run/docker.sock"
    setsid dockerd --host "$DOCKER_HOST" --data-root "$engine_data" --exec-root "$engine_run/exec" \
        --pidfile "$engine_run/pid" --bridge none --iptables=false --ip-forward=false --ip-masq=false \
        --cgroup-parent sandboxes >"$engine_run/log" 2>&1 </dev/null &
    engine=$!
    trap 'kill $engine; wait $engine; umount "$engine_run"/exec/netns/* 2>/dev/null || :; rm -rf "$engine_run"' EXIT
    trap 'exit 130' INT TERM HUP
    until engine_answers; do
        kill -0 $engine 2>/dev/null || die "$(tail -n 20 "$engine_run/log")"
        sleep 0.2
    done
}

engine_answers() { "$venv/bin/python" -c 'import docker; docker.from_env(timeout=10).ping()' 2>/dev/null; }
