# The start of each package's file.
version: ${VERSION}
version_schema: none
release: "1"
arch: ${ARCH}
maintainer: The Picket maintainers <maintainers@picket.example>
homepage: https://github.com/picket-ha/picket
license: Apache-2.0
section: admin
priority: optional
changelog: changelog.yml
umask: 0o022
rpm:
  buildhost: picket.example
  group: System/Daemons
