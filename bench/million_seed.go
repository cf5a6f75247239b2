package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/tinylib/msgp/msgp"
	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// Minions take these in turn.
var (
	millionRoles   = []string{"web", "app", "cache", "queue", "db"}
	millionSystems = []struct{ os, family, release, codename string }{
		{"Debian", "Debian", "12", "bookworm"}, {"Ubuntu", "Debian", "24.04", "noble"}, {"Rocky", "RedHat", "9.4", "Blue Onyx"},
	}
)

func millionHost(i int) string { return fmt.Sprintf("%s%07d", millionRoles[i%len(millionRoles)], i) }
func millionID(i int) string   { return millionHost(i) + ".example.com" }

func millionAddress(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
}

// seedMillion fills a database as a fleet that has been running would have. Each minion has an address of its own.
func seedMillion(t lab.T, url, keyFile string, minions int) {
	const atOnce = 2000
	ctx, start := context.Background(), time.Now()
	db, err := store.Open(ctx, url, zap.NewNop())
	must(t, err)
	defer db.Close()
	must(t, db.UseKeyFile(ctx, keyFile))
	rows, public := db.Tenant(largeTenant), auth.PublicText(&tenantKey(t).PublicKey)
	must(t, rows.Ensure(ctx))

	var common []*value.Map
	for system := range millionSystems {
		common = append(common, commonGrains(system))
	}
	parts := make(chan []store.Seed, 1) // the next is made while one is stored
	go func() {
		defer close(parts)
		packed := make([][]byte, len(common))
		for i, grains := range common {
			packed[i] = wire.Marshal(grains)
		}
		for first := 0; first < minions; first += atOnce {
			var part []store.Seed
			for i := first; i < min(minions, first+atOnce); i++ {
				claimed := joinMaps(packed[i%len(packed)], wire.Marshal(ownGrains(i)))
				part = append(part, store.Seed{ID: millionID(i), PublicKey: public, Address: millionAddress(i).String(), Version: 3, Claimed: claimed})
			}
			parts <- part
		}
	}()
	for part := range parts {
		must(t, rows.Update(ctx, func(tx *store.Tx) error { return tx.Seed(part) }))
	}
	own := ownGrains(0)
	log.Printf("  seeded in %.1f s, with %d grains of %d bytes for each minion",
		time.Since(start).Seconds(), common[0].Len()+own.Len(), len(wire.Marshal(common[0]))+len(wire.Marshal(own)))
}

// joinMaps returns a packed map with the entries of two.
func joinMaps(a, b []byte) []byte {
	inA, entriesA, _ := msgp.ReadMapHeaderBytes(a) // both are well formed
	inB, entriesB, _ := msgp.ReadMapHeaderBytes(b)
	joined := msgp.AppendMapHeader(make([]byte, 0, len(a)+len(b)), inA+inB)
	return append(append(joined, entriesA...), entriesB...)
}

// ownGrains are those of a stock minion's grains that differ from one machine to the next, and a rack.
func ownGrains(i int) *value.Map {
	id, host, random := millionID(i), millionHost(i), sha256.Sum256([]byte(millionID(i)))
	v4, v6 := millionAddress(i).String(), fmt.Sprintf("fe80::%x:%xff:fe%x:%x", random[:2], random[2:3], random[3:4], random[4:6])
	interfaces := func(lo, eth0 []any) *value.Map { return value.MapOf("lo", lo, "eth0", eth0) }
	return value.MapOf(
		"id", id, "fqdn", id, "fqdns", []any{id}, "host", host, "localhost", host, "nodename", host,
		"ipv4", []any{v4, "127.0.0.1"}, "ipv6", []any{"::1", v6}, "fqdn_ip4", []any{v4}, "fqdn_ip6", []any{v6},
		"ip4_interfaces", interfaces([]any{"127.0.0.1"}, []any{v4}), "ip6_interfaces", interfaces([]any{"::1"}, []any{v6}),
		"ip_interfaces", interfaces([]any{"127.0.0.1", "::1"}, []any{v4, v6}), "ip4_gw", millionAddress(i&^0xfff|1).String(),
		"hwaddr_interfaces", value.MapOf("lo", "00:00:00:00:00:00", "eth0", net.HardwareAddr(random[:6]).String()),
		"machine_id", fmt.Sprintf("%x", random[16:]), "serialnumber", fmt.Sprintf("%X", random[8:14]),
		"uuid", fmt.Sprintf("%x-%x-%x-%x-%x", random[:4], random[4:6], random[6:8], random[8:10], random[10:16]),
		"server_id", int64(binary.BigEndian.Uint32(random[20:])>>1), "pid", int64(binary.BigEndian.Uint16(random[24:])),
		"mem_total", 3900<<(i%7)+i%11, "num_cpus", 2<<(i%7), "kernelrelease", fmt.Sprintf("6.1.0-%d-amd64", 10+i%19),
		"rack", fmt.Sprintf("r%02d", i%100),
	)
}

// commonGrains are the rest of a stock minion's grains.
func commonGrains(system int) *value.Map {
	const home, python = "/opt/saltstack/salt", "/opt/saltstack/salt/lib/python3.10"
	s, words := millionSystems[system], func(text string) []any { return value.List(strings.Fields(text)) }
	return value.MapOf(
		"os", s.os, "os_family", s.family, "osfullname", s.os, "osrelease", s.release, "oscodename", s.codename, "osarch", "amd64",
		"osfinger", s.os+"-"+s.release, "osmajorrelease", 12, "osrelease_info", []any{12}, "lsb_distrib_id", s.os,
		"lsb_distrib_release", s.release, "lsb_distrib_codename", s.codename, "lsb_distrib_description", s.os+" GNU/Linux "+s.release,
		"kernel", "Linux", "kernelversion", "#1 SMP PREEMPT_DYNAMIC 6.1.99-1 (2024-07-15)", "init", "systemd", "ps", "ps -efHww",
		"kernelparams", []any{words("BOOT_IMAGE /boot/vmlinuz"), words("root /dev/mapper/system-root"), []any{"ro", nil}, words("console ttyS0,115200")},
		"cpuarch", "x86_64", "cpu_model", "AMD EPYC 7763 64-Core Processor", "cpu_flags", words(`fpu vme de pse tsc msr pae mce cx8 apic sep
			mtrr pge mca cmov pat pse36 clflush mmx fxsr sse sse2 ht syscall nx mmxext fxsr_opt pdpe1gb rdtscp lm constant_tsc rep_good nopl
			nonstop_tsc cpuid extd_apicid aperfmperf tsc_known_freq pni pclmulqdq ssse3 fma cx16 pcid sse4_1 sse4_2 x2apic movbe popcnt aes
			xsave avx f16c rdrand hypervisor lahf_lm cmp_legacy cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw topoext perfctr_core ssbd
			ibrs ibpb stibp vmmcall fsgsbase bmi1 avx2 smep bmi2 erms invpcid rdseed adx smap clflushopt clwb sha_ni xsaveopt xsavec xgetbv1
			xsaves clzero xsaveerptr wbnoinvd arat npt nrip_save umip vaes vpclmulqdq rdpid fsrm`),
		"virtual", "kvm", "manufacturer", "QEMU", "productname", "Standard PC (Q35 + ICH9, 2009)", "biosvendor", "SeaBIOS",
		"biosversion", "1.16.2-1", "biosreleasedate", "04/01/2014", "boardname", "", "efi", false, "efi-secure-boot", false,
		"num_gpus", 1, "gpus", []any{value.MapOf("vendor", "unknown", "model", "Virtio 1.0 GPU")}, "swap_total", 0,
		"disks", words("vda vdb"), "ssds", []any{}, "lvm", value.MapOf("system", words("root var")), "mdadm", []any{},
		"zfs_support", false, "zfs_feature_flags", false, "transactional", false, "domain", "example.com", "ip6_gw", false, "ip_gw", true,
		"dns", value.MapOf("nameservers", words("10.0.0.2 10.0.0.3"), "ip4_nameservers", words("10.0.0.2 10.0.0.3"), "ip6_nameservers", []any{},
			"sortlist", []any{}, "domain", "", "search", words("example.com"), "options", words("edns0 trust-ad")),
		"locale_info", value.MapOf("defaultlanguage", "en_US", "defaultencoding", "UTF-8", "detectedencoding", "utf-8", "timezone", "UTC"),
		"systemd", value.MapOf("version", "252", "features", "+PAM +AUDIT +SELINUX +APPARMOR +IMA +SMACK +SECCOMP +GCRYPT -GNUTLS +OPENSSL +ACL "+
			"+BLKID +CURL +ELFUTILS +FIDO2 +IDN2 -IDN +IPTC +KMOD +LIBCRYPTSETUP +LIBFDISK +PCRE2 -PWQUALITY +P11KIT +QRENCODE +TPM2 +BZIP2 +LZ4 "+
			"+XZ +ZLIB +ZSTD -BPF_FRAMEWORK -XKBCOMMON +UTMP +SYSVINIT default-hierarchy=unified"),
		"username", "root", "groupname", "root", "uid", 0, "gid", 0, "shell", "/bin/sh", "cwd", "/", "master", "salt.example.com",
		"path", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"systempath", words("/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin"), "package", "onedir",
		"pythonexecutable", home+"/bin/python3.10", "pythonversion", []any{3, 10, 14, "final", 0},
		"pythonpath", []any{home, home + "/extras-3.10", python + ".zip", python, python + "/lib-dynload", python + "/site-packages"},
		"saltpath", python+"/site-packages/salt", "saltversion", "3008.6", "saltversioninfo", []any{3008, 6}, "zmqversion", "4.3.5",
	)
}
