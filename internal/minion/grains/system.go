package grains

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/host"

	"strait/internal/value"
)

// distributions gives Salt's os and os_family for the ID of os-release(5).
var distributions = map[string][2]string{
	"almalinux":           {"AlmaLinux", "RedHat"},
	"alpine":              {"Alpine", "Alpine"},
	"amzn":                {"Amazon", "RedHat"},
	"arch":                {"Arch", "Arch"},
	"centos":              {"CentOS", "RedHat"},
	"debian":              {"Debian", "Debian"},
	"fedora":              {"Fedora", "RedHat"},
	"gentoo":              {"Gentoo", "Gentoo"},
	"linuxmint":           {"Mint", "Debian"},
	"ol":                  {"OEL", "RedHat"},
	"opensuse-leap":       {"SUSE", "Suse"},
	"opensuse-tumbleweed": {"SUSE", "Suse"},
	"photon":              {"VMware Photon OS", "RedHat"},
	"raspbian":            {"Raspbian", "Debian"},
	"rhel":                {"RedHat", "RedHat"},
	"rocky":               {"Rocky", "RedHat"},
	"sles":                {"SUSE", "Suse"},
	"suse":                {"SUSE", "Suse"},
	"ubuntu":              {"Ubuntu", "Debian"},
}

var (
	kernels     = map[string]string{"linux": "Linux", "darwin": "Darwin", "windows": "Windows", "freebsd": "FreeBSD", "openbsd": "OpenBSD"}
	debianArchs = map[string]string{"386": "i386", "arm": "armhf", "ppc64le": "ppc64el"}
	// windowsRelease finds "2022Server" in "Microsoft Windows Server 2022 Standard", and "11" in "Windows 11 Pro".
	windowsRelease = regexp.MustCompile(`Windows (Server)? ?(\d+)`)
)

// system sets the grains of the kernel and the operating system.
func system(g *value.Map) {
	kernel := cmp.Or(kernels[runtime.GOOS], runtime.GOOS)
	g.Set("kernel", kernel)
	if release, err := host.KernelVersion(); err == nil {
		g.Set("kernelrelease", release)
	}
	if arch, err := host.KernelArch(); err == nil {
		g.Set("osarch", arch)
	}
	if runtime.GOOS == "linux" {
		text, err := os.ReadFile("/etc/os-release")
		if err != nil {
			text, _ = os.ReadFile("/usr/lib/os-release")
		}
		linux(g, string(text))
		return
	}
	name := kernel
	platform, _, release, _ := host.PlatformInformation()
	if runtime.GOOS == "darwin" {
		name, platform = "MacOS", "macOS"
	} else if m := windowsRelease.FindStringSubmatch(platform); m != nil {
		release = m[2] + m[1]
	}
	describe(g, name, name, platform, release, name)
}

func linux(g *value.Map, osRelease string) {
	field := map[string]string{}
	for line := range strings.Lines(osRelease) {
		key, v, _ := strings.Cut(strings.TrimSpace(line), "=")
		field[key] = strings.Trim(v, `"'`)
	}
	full := cmp.Or(field["NAME"], "Linux")
	short := strings.TrimSuffix(full, " GNU/Linux")
	known := distributions[field["ID"]]
	name, family := cmp.Or(known[0], short), known[1]
	if full == "CentOS Stream" {
		name = full
	}
	for like := range strings.FieldsSeq(field["ID_LIKE"]) {
		family = cmp.Or(family, distributions[like][1])
	}
	describe(g, name, cmp.Or(family, name), full, field["VERSION_ID"], short)
	g.Set("oscodename", cmp.Or(field["VERSION_CODENAME"], field["PRETTY_NAME"]))
	if family == "Debian" {
		g.Set("osarch", cmp.Or(debianArchs[runtime.GOARCH], runtime.GOARCH))
	}
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		g.Set("init", "systemd")
	}
}

func describe(g *value.Map, name, family, full, release, fingerName string) {
	g.Set("os", name)
	g.Set("os_family", family)
	g.Set("osfullname", full)
	g.Set("osrelease", release)
	if release == "" {
		return
	}
	var parts []any
	for part := range strings.SplitSeq(release, ".") {
		if n, err := strconv.ParseInt(part, 10, 64); err == nil {
			parts = append(parts, n)
		} else {
			parts = append(parts, part)
		}
	}
	g.Set("osrelease_info", parts)
	g.Set("osmajorrelease", parts[0])
	if name != "Ubuntu" { // whose releases differ within a year
		release = value.Str(parts[0])
	}
	g.Set("osfinger", fingerName+"-"+release)
}
