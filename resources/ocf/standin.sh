#!/bin/sh
# Stands in for Pacemaker's tools under Picket. It keeps one resource's attributes
# for this node, one file each. What it cannot answer truthfully, it refuses.

tool=${0##*/}
refuse() {
	echo "ocf-exit-reason:$tool: $1 is not available under Picket" >&2
	exit 69
}

unset default
name='' lifetime=reboot operation=query quiet=false
score=master-$OCF_RESOURCE_INSTANCE
case $tool in
crm_master) name=$score lifetime=forever ;;
crm_attribute) lifetime='' ;;
attrd_updater) ;;
crm_node)
	case $* in
	-n | --name) echo "$PICKET_NODE" && exit ;;
	esac
	refuse "the cluster's membership"
	;;
*) refuse "Pacemaker's configuration and status" ;;
esac

while [ $# -gt 0 ]; do
	option=$1
	shift
	case $option in
	--*=*)
		set -- "${option#*=}" "$@"
		option=${option%%=*}
		;;
	-[!-]?*)
		case $option in
		-[GDQq]*) set -- "-${option#-?}" "$@" ;;
		*) set -- "${option#-?}" "$@" ;;
		esac
		option=${option%"${option#-?}"}
		;;
	esac

	case $tool:$option in
	attrd_updater:-p | *:--private) continue ;;
	attrd_updater:-Q | *:-G | *:--query | *:--get-value) operation=query && continue ;;
	*:-q | *:-Q | *:--quiet) quiet=true && continue ;;
	*:-D | *:--delete | *:--delete-attr) operation=delete && continue ;;
	*:-p | *:--promotion)
		name=$score lifetime=${lifetime:-reboot}
		case ${1--} in
		-*) ;;
		*) name=master-$1 && shift ;;
		esac
		continue
		;;
	esac

	[ $# -gt 0 ] || refuse "$option without a value"
	case $tool:$option in
	attrd_updater:-U | *:-v | *:--update | *:--attr-value) operation=update value=$1 ;;
	attrd_updater:-d | *:--delay) ;;
	*:-d | *:--default) default=$1 ;;
	*:-n | *:--name | *:--attr-name) name=$1 ;;
	*:-r | *:--resource) name=master-$1 ;;
	*:-N | *:-U | *:--node | *:--node-uname)
		[ "$1" = "$PICKET_NODE" ] || [ "$1" = "$(uname -n)" ] || refuse "an attribute of another node"
		lifetime=${lifetime:-forever}
		;;
	*:-l | *:--lifetime | *:-t | *:--type)
		case $1 in
		reboot | status) lifetime=reboot ;;
		forever | nodes) lifetime=forever ;;
		*) refuse "a cluster-wide attribute" ;;
		esac
		;;
	*) refuse "the option $option" ;;
	esac
	shift
done

case $lifetime in
reboot) dir=$PICKET_ATTRIBUTES_REBOOT ;;
forever) dir=$PICKET_ATTRIBUTES_FOREVER ;;
*) refuse "a cluster-wide attribute" ;;
esac
case $name in
'' | .* | */*) refuse "an attribute named '$name'" ;;
"$score":*) name=$score ;;
esac

case $operation in
update) mkdir -p "$dir" && printf '%s\n' "$value" >"$dir/.$$" && mv -f "$dir/.$$" "$dir/$name" ;;
delete) rm -f "$dir/$name" ;;
query)
	if [ -f "$dir/$name" ]; then
		value=$(cat "$dir/$name")
	elif [ -n "${default+set}" ]; then
		value=$default
	else
		exit 105 # Pacemaker's "no such object"
	fi
	if [ "$tool" = attrd_updater ]; then
		printf 'name="%s" host="%s" value="%s"\n' "$name" "$PICKET_NODE" "$value"
	elif $quiet; then
		printf '%s\n' "$value"
	else
		[ $lifetime = reboot ] && scope=status || scope=nodes
		printf 'scope=%s  name=%s value=%s\n' "$scope" "$name" "$value"
	fi
	;;
esac
