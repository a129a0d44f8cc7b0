name: picket
description: |
  Fencing and failover for services on a few servers
  Picket keeps each service running on exactly one host. When that host goes
  silent, a majority agrees, its power is cut, and only then does a standby
  take over. This package holds the daemon and the command line.
scripts:
  postinstall: picket.after-install
  preremove: picket.before-remove
  postremove: picket.after-remove
contents:
  - {src: bin/picketd, dst: /usr/sbin/picketd}
  # picket demo finds a witness beside its own program, so it needs no other package.
  - {dst: /usr/libexec/picket, type: dir}
  - {src: bin/picket, dst: /usr/libexec/picket/picket}
  - {src: bin/picket-witness, dst: /usr/libexec/picket/picket-witness}
  - {src: ../libexec/picket/picket, dst: /usr/bin/picket, type: symlink}
  - {src: packaging/systemd/picketd.service, dst: /usr/lib/systemd/system/picketd.service}
  - {dst: /etc/picket, type: dir}

  - {src: completions/bash, dst: /usr/share/bash-completion/completions/picket}
  - {src: completions/fish, dst: /usr/share/fish/vendor_completions.d/picket.fish}
  - {src: completions/zsh, dst: /usr/share/zsh/vendor-completions/_picket, packager: deb}
  - {src: completions/zsh, dst: /usr/share/zsh/site-functions/_picket, packager: rpm}
