name: picket-witness
description: |
  Third vote for Picket clusters of two servers
  The witness votes in any number of Picket clusters and runs none of their
  services. It needs no privileges, and holds no secrets of fence devices.
scripts:
  preinstall: packaging/scripts/add-witness-user
  postinstall: picket-witness.after-install
  preremove: picket-witness.before-remove
  postremove: picket-witness.after-remove
deb:
  predepends: [passwd]
overrides:
  rpm: {depends: [shadow-utils]}
contents:
  - {src: bin/picket-witness, dst: /usr/sbin/picket-witness}
  - {src: packaging/systemd/picket-witness.service, dst: /usr/lib/systemd/system/picket-witness.service}
  - {dst: /etc/picket, type: dir}
  - {dst: /etc/picket/witness, type: dir, file_info: {mode: 0o750, group: picket-witness}}
