import pytest

from podfit.sandbox import objects
from vpa_core.api.codec import Malformed, convert, decode, encode
from vpa_core.api.pod import Container, Pod
from vpa_core.cluster.packing import Packer

MIB = 2**20


def env(**variables):
    return {"env": [{"name": name, "value": value} for name, value in variables.items()]}


SHOWN = [
    ({"command": ["nginx", "-g", "daemon off;"], **env(JAVASCRIPT="on", OPTIONS="-v")}, {}),
    ({"image": "prom/node-exporter:v1"}, {}),
    ({"image": "registry.example:5000/library/eclipse-temurin:21@sha256:0"}, {"jvm": 0}),
    ({"command": ["/usr/bin/java"], "args": ["-Xms1g", "-Xmx2G", "Main"]}, {"jvm": 2048 * MIB}),
    ({"command": ["sh", "-c", "cd /app && exec java -Xmx700m -jar a.jar"]}, {"jvm": 700 * MIB}),
    ({"args": ["-Xmx1g"], **env(_JAVA_OPTIONS="-XX:MaxHeapSize=3221225472")}, {"jvm": 3072 * MIB}),
    ({"args": ["-Xmx$(HEAP)m"]}, {"jvm": 0}),
    ({"args": ["-Xmx1.5g"]}, {"jvm": 0}),
    (env(JDK_JAVA_OPTIONS="-XX:MaxRAMPercentage=70"), {"jvm": 0}),
    (env(KAFKA_HEAP_OPTS="-Xmx512m -Xms512m"), {"jvm": 512 * MIB}),
    ({"env": [{"name": "JAVA_OPTS", "valueFrom": {"configMapKeyRef": {"key": "opts"}}}]}, {"jvm": 0}),
    (env(GOMEMLIMIT="900MiB"), {"go": 900 * MIB}),
    (env(GOMEMLIMIT="512iB"), {"go": 0}),
    ({"args": ["-Xmx$(HEAP)"], **env(JAVA_TOOL_OPTIONS="-Xmx64m")}, {"jvm": 0}),
    ({"args": ["-Xmx1g", "-XX:MaxDirectMemorySize=6g"]}, {"jvm": 0}),
    ({"image": "elasticsearch", **env(CLI_JAVA_OPTS="-Xmx64m")}, {"jvm": 0}),
    (env(GOMEMLIMIT="off"), {}),
    (
        {"env": [{"name": "GOMEMLIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}]},
        {"go": 0},
    ),
    (env(NODE_OPTIONS="--max-old-space-size=1536"), {"node": 1536 * MIB}),
    ({"command": ["node", "--max-old-space-size-percentage=50", "a.js"]}, {"node": 0}),
    (env(DOTNET_GCHeapHardLimit="0x20000000"), {"dotnet": 512 * MIB}),
    (env(DOTNET_GCHeapHardLimit="C800000"), {"dotnet": 200 * MIB}),
    (env(DOTNET_GCHeapHardLimitPercent="0x46"), {"dotnet": 0}),
    ({"args": ["--maxmemory", "400mb", "--maxmemory-policy", "allkeys-lru"]}, {"redis": 400 * MIB}),
    ({"command": ["redis-server", "/etc/redis.conf"]}, {"redis": 0}),
    ({"args": ["-c", "shared_buffers=2GB"]}, {"postgres": 2048 * MIB}),
    ({"args": ["postgres", "-c", "shared_buffers=16384"]}, {"postgres": 128 * MIB}),
]


@pytest.mark.parametrize(("fields", "expected"), SHOWN)
def test_what_a_container_shows_of_its_runtime(fields, expected):
    pod = convert(objects.pod("web", objects.container(**fields)), Pod)
    assert dict(pod.spec.containers[0].runtimes) == expected
    packer = Packer()
    assert packer.unpack(packer.pack(pod)) == pod


def test_nothing_else_of_the_environment_or_the_command_is_kept():
    fields = {"args": ["--password=hunter2", "-Xmx1g"], **env(JAVA_OPTS="-Dtoken=hunter2", TOKEN="hunter2")}
    container = convert(objects.container(**fields), Container)
    assert "hunter2" not in repr(container) + encode(container).decode()


@pytest.mark.parametrize("field", ['"env": {"a": 1}', '"env": [{"name": "a"}, 3]', '"args": [[1]]'])
def test_a_field_of_the_wrong_shape_is_malformed(field):
    with pytest.raises(Malformed):
        decode(f'{{"name": "app", {field}}}', Container)
