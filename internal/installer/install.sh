#!/bin/sh
# Installs Strait's minion, and joins this machine to the master. "master token create --command" prints the line that runs it.
#
# usage: install.sh URL [FLAG OF JOIN]...
# Standard input has the token, any proxy's URL, and curl's ways to log in to it. So no process list and no log of sudo's
# shows a secret.
set -eu

fail() {
	echo "install.sh: $*" >&2
	exit 1
}

if [ "$(id -u)" != 0 ]; then
	command -v sudo >/dev/null || fail "run this as root"
	exec sudo sh "$0" "$@"
fi
url=$1
shift
read -r token
read -r proxy || true
read -r logins || true
umask 022
PATH=$PATH:/usr/sbin:/sbin:/usr/local/bin:/opt/saltstack/salt:/opt/salt

relay=''
for flag; do
	case $flag in
	--relay) relay=yes ;;
	--proxy-keytab=*) export KRB5_CLIENT_KTNAME="${flag#*=}" KRB5CCNAME=MEMORY: ;;
	esac
done
if [ -n "$relay" ] && ! command -v salt-minion >/dev/null; then
	fail "Salt is not installed, and this script installs none. Install salt-minion as
https://docs.saltproject.io/salt/install-guide/ says, and paste the line again.
For the agent, which needs no Salt and has no states, take --relay out of the line."
fi
if [ -n "$proxy" ]; then
	unset no_proxy NO_PROXY
	export https_proxy="$proxy" HTTPS_PROXY="$proxy"
fi

platform=$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
case $platform in
# HASHES
*) fail "the master has no minion for $platform" ;;
esac

# The package's program is left to the package manager.
program=/usr/bin/strait-minion
if [ ! -x $program ]; then
	program=/usr/local/bin/strait-minion
	mkdir -p /usr/local/bin
	download=$(mktemp $program.XXXXXX)
	trap 'rm -f "$download"' EXIT
	for login in ${logins:-anyauth}; do
		curl -fsSk --retry 8 "--proxy-$login" -o "$download" "$url/install/$platform/strait-minion" && break
	done
	echo "$hash  $download" | "$(command -v sha256sum || echo shasum)" -c >/dev/null 2>&1 ||
		fail "the download failed, or is not the program that the line names"
	chmod 755 "$download"
	mv -f "$download" $program
fi
trap : INT # join puts things back at Ctrl-C, and the prompt should wait for that
echo "$token" | $program join - "$@"
