# One program's package. scripts/release sets the variables, and runs nfpm in a folder with the files named here.
# Nothing under /etc or /var belongs to a package, so no upgrade or removal touches configuration or data.
name: ${NAME}
description: ${SUMMARY}
version: ${VERSION}
arch: ${ARCH}
maintainer: Strait
section: admin
contents:
  - {expand: true, src: "${BINARY}", dst: "/usr/bin/${NAME}", file_info: {mode: 0755}}
  - {src: units/*, dst: /usr/lib/systemd/system/}
  - {expand: true, src: man.gz, dst: "/usr/share/man/man1/${NAME}.1.gz"}
  - {expand: true, src: bash, dst: "/usr/share/bash-completion/completions/${NAME}"}
  - {expand: true, src: fish, dst: "/usr/share/fish/vendor_completions.d/${NAME}.fish"}
  - {expand: true, src: zsh, dst: "/usr/share/zsh/vendor-completions/_${NAME}", packager: deb}
  - {expand: true, src: zsh, dst: "/usr/share/zsh/site-functions/_${NAME}", packager: rpm}
  - {expand: true, src: examples, dst: "/usr/share/${NAME}", type: tree}
  - {expand: true, src: manual, dst: "/usr/share/doc/${NAME}", type: tree}
scripts:
  postinstall: postinstall
  preremove: preremove
  postremove: postremove
overrides:
  deb: {depends: [passwd], recommends: [ca-certificates, "${RECOMMENDS}"]}
  rpm: {depends: [shadow-utils], recommends: [ca-certificates, "${RECOMMENDS}"]}
