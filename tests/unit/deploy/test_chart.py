import re
from operator import itemgetter

import pytest
import yaml

from hack.chart import CHART, of_kind, only, parse, render, template
from hack.tools import ToolError, run_tool
from podfit.components import settings_class_of, specs_of
from tests.support.chart import ANY_CA, MONITORED, VARIANTS, arguments_of
from vpa_core.api.annotations import PROBE, PROBE_QUESTION
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.names import CLUSTER_SETTINGS
from vpa_core.usage.coverage import config_map_name


def settings_of(deployment):
    command, *flags = arguments_of(deployment)
    return read_flags(settings_class_of(command), flags)


async def settings_by_name(values):
    deployments = of_kind(await render(values), "Deployment")
    return {d["metadata"]["name"].removeprefix("podfit-"): settings_of(d) for d in deployments}


def rules_of(manifests, process):
    roles = [*of_kind(manifests, "Role"), *of_kind(manifests, "ClusterRole")]
    return [rule for role in roles if role["metadata"]["name"].endswith(process) for rule in role["rules"]]


def selects(selector, deployment):
    return selector.items() <= deployment["spec"]["template"]["metadata"]["labels"].items()


async def test_lints():
    assert "0 chart(s) failed" in await run_tool("helm", "lint", "--strict", CHART)


@pytest.mark.parametrize("values", VARIANTS.values(), ids=VARIANTS)
async def test_renders_the_same_every_time_and_under_both_helms(values):
    text = await template(values)
    assert await template(values) == text
    by_kind = itemgetter("kind")
    assert sorted(await render(values, helm="helm3"), key=by_kind) == sorted(parse(text), key=by_kind)


@pytest.mark.parametrize("values", VARIANTS.values(), ids=VARIANTS)
async def test_flags_parse_and_each_process_may_hold_its_leases(values):
    manifests = await render(values)
    for deployment in of_kind(manifests, "Deployment"):
        settings = settings_of(deployment)
        rules = rules_of(manifests, deployment["metadata"]["labels"]["app.kubernetes.io/component"])
        updatable = [
            n
            for r in rules
            if r["resources"] == ["leases"] and "update" in r["verbs"]
            for n in r["resourceNames"]
        ]
        for spec in specs_of(arguments_of(deployment)[0]):
            if spec.lease_name:
                assert settings.leader_elect
                assert settings.lease_key(spec.lease_name) in [("podfit", name) for name in updatable]
            else:
                assert settings.own_name(settings.status_lease_name) in updatable
                configuration = only(manifests, "MutatingWebhookConfiguration")
                assert settings.own_name(settings.webhook_config_name) == configuration["metadata"]["name"]


async def test_settings_become_annotations_where_the_components_look():
    given = {"podfit/max-cpu": 2, "podfit/static-cpu-manager": False, "podfit/cpu-percentile": 0.99}
    metadata = only(await render({"settings": given}), "ConfigMap")["metadata"]
    assert metadata["name"] == CLUSTER_SETTINGS
    assert [metadata["annotations"][key] for key in given] == ["2", "false", "0.99"]


async def test_defaults_are_highly_available():
    manifests = await render()
    deployments = of_kind(manifests, "Deployment")
    assert [deployment["spec"]["replicas"] for deployment in deployments] == [2, 2, 2]
    for budget, deployment in zip(of_kind(manifests, "PodDisruptionBudget"), deployments, strict=True):
        assert [d for d in deployments if selects(budget["spec"]["selector"]["matchLabels"], d)] == [
            deployment
        ]
        priority = deployment["spec"]["template"]["spec"]["priorityClassName"]
        assert priority == only(manifests, "PriorityClass")["metadata"]["name"]
    assert (await settings_by_name({}))["updater"].in_place_skip_disruption_budget


async def test_webhook_and_updater_size_alike():
    settings = await settings_by_name(VARIANTS["tuned"])
    assert settings["updater"].sizing_options() == settings["admission"].sizing_options()
    assert settings["updater"].sizing_options().max_cpu_boost == 4000
    assert settings["updater"].gates == settings["admission"].gates == settings["recommender"].gates
    assert settings["admission"].migrate_to_in_place
    assert settings["recommender"].attach_by_label


async def test_each_namespace_has_one_shard_and_no_deployment_selects_anothers_pods():
    settings = await settings_by_name({"shards": 3})
    for component in ("recommender", "updater"):
        scopes = [settings[f"{component}-{shard}"].scope for shard in range(3)]
        assert {sum(f"team-{number}" in scope for scope in scopes) for number in range(50)} == {1}
    deployments = of_kind(await render({"shards": 3}), "Deployment")
    for deployment in deployments:
        selector = deployment["spec"]["selector"]["matchLabels"]
        assert [other for other in deployments if selects(selector, other)] == [deployment]


@pytest.mark.parametrize(
    ("values", "reads"),
    [
        ({"shards": 2, "dryRun": True}, True),
        ({"watchNamespace": "shop"}, False),
        ({"watchNamespace": "shop", "kubelets": {"read": True}}, True),
    ],
)
async def test_the_updater_has_rights_and_a_route_to_kubelets_only_if_it_reads_them(values, reads):
    manifests = await render(values | {"networkPolicy": {"enabled": True, "egress": [{}]}})
    updater, rules = of_kind(manifests, "Deployment")[-1], rules_of(manifests, "updater")
    settings = settings_of(updater)
    assert settings.read_kubelets == reads
    assert any("nodes/stats" in rule["resources"] for rule in rules) == reads
    policies = [policy["spec"] for policy in of_kind(manifests, "NetworkPolicy")]
    assert sum(selects(policy["podSelector"]["matchLabels"], updater) for policy in policies) == 1 + reads
    name = config_map_name(settings.shard_index or None, dry_run=settings.dry_run)
    assert any(name in rule.get("resourceNames", ()) for rule in rules)


@pytest.mark.parametrize(
    ("values", "may"),
    [({}, False), ({"retargetHpas": True}, True), ({"retargetHpas": True, "dryRun": True}, False)],
)
async def test_hpas_may_be_written_only_on_request(values, may):
    rules = rules_of(await render(values), "updater")
    patched = {name for rule in rules if "patch" in rule["verbs"] for name in rule["resources"]}
    assert {"horizontalpodautoscalers" in patched, "scaledobjects" in patched} == {may}


async def test_the_kubelets_ca_is_mounted_where_the_flag_points():
    manifests = await render({"kubelets": {"certificateAuthority": ANY_CA}})
    (config_map,) = (found for found in of_kind(manifests, "ConfigMap") if "data" in found)
    updater = of_kind(manifests, "Deployment")[-1]
    pod = updater["spec"]["template"]["spec"]
    ((file, text),) = config_map["data"].items()
    assert text == ANY_CA
    assert pod["volumes"][-1]["configMap"]["name"] == config_map["metadata"]["name"]
    directory = pod["containers"][0]["volumeMounts"][-1]["mountPath"]
    assert f"--kubelet-certificate-authority={directory}/{file}" in arguments_of(updater)


async def test_with_one_namespace_the_webhook_hears_no_other():
    (webhook,) = only(await render({"watchNamespace": "shop"}), "MutatingWebhookConfiguration")["webhooks"]
    (expression,) = webhook["namespaceSelector"]["matchExpressions"]
    assert (expression["operator"], expression["values"]) == ("In", ["shop"])


async def test_from_its_own_ignored_namespace_the_webhook_hears_only_the_probe():
    manifests = await render({"ignoredNamespaces": ["podfit", "kube-system"]})
    webhook, probe = only(manifests, "MutatingWebhookConfiguration")["webhooks"]
    (expression,) = webhook["namespaceSelector"]["matchExpressions"]
    assert (expression["operator"], expression["values"]) == ("NotIn", ["podfit", "kube-system"])
    assert probe["objectSelector"]["matchLabels"] == {PROBE: PROBE_QUESTION}
    assert probe["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": "podfit"}
    assert probe["clientConfig"] == webhook["clientConfig"]


async def test_dry_run_cannot_block_pods_or_replace_crds():
    manifests = await render(VARIANTS["dry-run"])
    (webhook,) = only(manifests, "MutatingWebhookConfiguration")["webhooks"]
    assert (webhook["name"], webhook["failurePolicy"]) == ("dry-run.vpa.k8s.io", "Ignore")
    assert not of_kind(manifests, "CustomResourceDefinition")


async def test_cert_manager_issues_what_the_webhook_mounts_and_the_server_trusts():
    manifests = await render(VARIANTS["cert-manager"])
    configuration = only(manifests, "MutatingWebhookConfiguration")
    certificates = {f"podfit/{c['metadata']['name']}": c["spec"] for c in of_kind(manifests, "Certificate")}
    serving = certificates[configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]]
    service = configuration["webhooks"][0]["clientConfig"]["service"]
    assert serving["dnsNames"] == [f"{service['name']}.{service['namespace']}.svc"]
    volumes = of_kind(manifests, "Deployment")[0]["spec"]["template"]["spec"]["volumes"]
    assert {"name": "certificate", "secret": {"secretName": serving["secretName"]}} in volumes
    issuers = {issuer["metadata"]["name"] for issuer in of_kind(manifests, "Issuer")}
    assert {spec["issuerRef"]["name"] for spec in certificates.values()} == issuers


async def test_releases_in_two_namespaces_share_no_object():
    async def identities(namespace):
        values = {"watchNamespace": "shop", "crds": {"install": False}, "monitoring": MONITORED}
        manifests = await render(values, namespace=namespace)
        return {(m["kind"], m["metadata"].get("namespace"), m["metadata"]["name"]) for m in manifests}

    assert not await identities("one") & await identities("two")


async def test_alerts_select_the_job_that_the_service_monitor_sets():
    manifests = await render({"monitoring": MONITORED, "shards": 2}, release="trial", namespace="ops")
    (relabeling,) = only(manifests, "ServiceMonitor")["spec"]["endpoints"][0]["relabelings"]
    rules = only(manifests, "PrometheusRule")["spec"]["groups"][0]["rules"]
    for rule in rules:
        assert set(re.findall(r'job="(.*?)"', rule["expr"])) == {relabeling["replacement"]}
    assert [rule["expr"][-3:] for rule in rules if rule["alert"] == "PodfitNoLeader"] == ["< 2", "< 2"]


async def test_names_that_look_like_numbers_stay_text():
    certificate = VARIANTS["own-secret"]["certificate"] | {"secretName": "2026"}
    manifests = await render({"certificate": certificate, "priorityClass": {"name": "1000"}})
    pod = of_kind(manifests, "Deployment")[0]["spec"]["template"]["spec"]
    assert pod["priorityClassName"] == only(manifests, "PriorityClass")["metadata"]["name"] == "1000"
    assert {"name": "certificate", "secret": {"secretName": "2026"}} in pod["volumes"]


async def test_the_longest_release_name_gives_valid_names():
    manifests = await render({"shards": 100}, release="r" * 53)
    named_like_labels = [*of_kind(manifests, "Service"), *of_kind(manifests, "Deployment")]
    assert max(len(manifest["metadata"]["name"]) for manifest in named_like_labels) <= 63


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("updater: {replica: 3}", "replica"),
        ("featureGates: {Inplace: true}", "Inplace"),
        ("shards: 0", "shards"),
        ("image: {repository: 'example/podfit:1'}", "repository"),
        ("maxAllowedCpuBoost: 4 cores", "maxAllowedCpuBoost"),
        ("{watchNamespace: a, ignoredNamespaces: [b]}", "exclude each other"),
        ("kubelets: {certificateAuthority: ca.pem}", "certificateAuthority"),
        ("kubelets: {certificateAuthority: BEGIN CERTIFICATE, insecureTls: true}", "exclude each other"),
        ("{shards: 2, profile: single}", "needs profile=split"),
        ("{profile: single, updater: {enabled: false}}", "runs all three"),
        ("admission: {enabled: false}", "the updater needs the webhook"),
        ("certificate: {source: secret, secretName: mine}", "certificate.caBundle"),
        ("updater: {extraArgs: [--max_allowed_cpu_boost=2]}", "set the value maxAllowedCpuBoost"),
        ("recommender: {extraArgs: [--leader-elect=false]}", "roles and probes depend on it"),
    ],
)
async def test_bad_values_are_refused_by_name(values, complaint):
    with pytest.raises(ToolError, match=complaint):
        await template(yaml.safe_load(values))
