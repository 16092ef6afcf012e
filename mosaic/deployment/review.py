"""What people read before they agree to a study, and while it runs."""

from pathlib import Path
from typing import Any

from cryptography import x509
from filelock import FileLock
from msgspec.structs import replace

from mosaic.config import changed_settings
from mosaic.display import SHARED_NOISE, alert, say
from mosaic.inspection.private import weak_guarantee
from mosaic_client.disclosure import Disclosure
from mosaic_client.enrolment import Hospital
from mosaic_client.ledger import Spend
from mosaic_client.policy import POLICY_FILE, read_policy
from mosaic_client.releases import rerun_risks
from mosaic_server.agreement import names_only
from mosaic_server.consortium import Consortium
from mosaic_server.job import read_status
from mosaic_shared.errors import MosaicError, PolicyError, listed
from mosaic_shared.privacy.identity import fingerprint
from mosaic_shared.protocol import private_queries, queries
from mosaic_shared.protocol.declarations import Description
from mosaic_shared.protocol.private_neural import PrivateNeuralStep
from mosaic_shared.study.documents import SiteColumns, load_document
from mosaic_shared.study.settings import Privacy, Settings
from mosaic_shared.study.terms import Study

SURVEY = (queries.Pilot, queries.Histograms, queries.FeatureMoments)
WIDE = (queries.WideColumns, queries.Sketches)
NEURAL = (queries.EncoderLosses, queries.EncoderUpdate, queries.CodeMoments)
FIRST_STAGE = (queries.Curvatures, queries.ResidualNoise)
PRIVATE_SURVEY = (private_queries.PrivateCounts, private_queries.PrivateMoments)
PRIVATE_FIRST_STAGE = (private_queries.PrivateGram, private_queries.PrivateGradient)
SMALL_GROUP_RISK = (
    "Someone who knows test patients' whole rows may work out their outcome if this site has few "
    "of them, or if all in a pattern or subgroup had the same one."
)


def describe_site(hospital: Hospital, settings: Settings) -> SiteColumns:
    policy = read_policy(hospital.data)
    if policy.epsilon and not settings.privacy.epsilon:
        raise PolicyError(
            f"This site's {POLICY_FILE} holds a privacy budget, which levels and patterns would "
            "bypass. Give the study's privacy.epsilon, to describe the columns by name only.",
            "budget",
        )
    site = Disclosure(hospital.data, settings, policy)
    return hospital.signed_columns(settings.outcome, site.description(), site.coarsened.withheld)


def checked_files(data: Path, study: Study) -> Disclosure:
    """The site's rows, if its files and its policy allow the study."""
    policy = read_policy(data)
    study.settings.check()
    policy.check(study)
    site = Disclosure(data, study.settings, policy)
    site.check_columns(study.schema)
    return site


def dry_run(hospital: Hospital, study: Study, share_metrics: bool | None) -> Disclosure:
    """Show all that the study would take from a site. `share_metrics` is None until answered."""
    if hospital.folder.member(hospital.name) not in study.roster:
        raise MosaicError(f"The study's roster does not list {hospital.name!r} with its own key.")
    site = checked_files(hospital.data, study)
    if share_metrics is False:
        site.keep_metrics()
    show_terms(study)
    say("\nSaid openly, in this site's name", "bold")
    show_description(site.description(), study.settings)
    if site.limits.epsilon:
        _show_private(hospital, study, site)
        return site
    if site.limits.share_metrics:
        _show_metrics(study.settings, answered=share_metrics is not None)
    how = "masked, so that only totals over all sites can be read" if study.masked else "NOT masked"
    say(f"\nSums over {len(site.coarsened.rows):,} training rows, {how}", "bold")
    asked: tuple[Any, ...] = (
        *(WIDE if site.cohort.coding.wide else ()),
        *SURVEY,
        *(NEURAL if study.settings.encoder == "neural" else ()),
        *FIRST_STAGE,
    )
    for query in asked:
        say(f"  For {query.purpose}")
    if site.limits.share_metrics:
        if site.description().family == "binomial" or study.settings.event:
            say(f"  For {queries.RankScores.purpose}, with outcomes pooled in runs of min_count")
        say(f"  For {queries.Evaluate.purpose}: over the test rows, if the site shares its metrics")
    say("\nKept here", "bold")
    metrics = () if site.limits.share_metrics else ("all metrics and sums of the test rows",)
    for kept in ("every row and id", "the calibrated model", *metrics, *site.coarsened.withheld):
        say(f"  {kept[0].upper()}{kept[1:]}")
    for warning in _weaknesses(study, site.limits):
        alert("Warning", warning)
    return site


def _show_private(hospital: Hospital, study: Study, site: Disclosure) -> None:
    from mosaic_client.private.budget import Budget, total_epsilon
    from mosaic_shared.privacy.noise import NAMING_SHARE, study_rho

    privacy, policy = study.settings.privacy, read_policy(hospital.data)
    say(f"  For {private_queries.PrivateLevels.purpose}: those whose noisy count is high")
    how = "masked too" if study.masked else "not masked"
    patients = len(set(site.cohort.training.patient.tolist()))
    say(f"\nNoisy sums over {patients:,} training patients, {how}", "bold")
    asked: tuple[Any, ...] = (
        *PRIVATE_SURVEY,
        *[PrivateNeuralStep] * (study.settings.encoder == "neural"),
        *PRIVATE_FIRST_STAGE,
    )
    for query in asked:
        say(f"  For {query.purpose}")
    if site.limits.share_metrics:
        say(f"  For {private_queries.PrivateEvaluate.purpose}, if the site shares its metrics")
    say("\nKept here", "bold")
    say("  Every row and id")
    say("  The calibrated model and the site's own metrics, which are outside the guarantee")
    say(f"\nThis study spends ε = {privacy.epsilon:g}, at δ = {privacy.delta:g}", "bold")
    budget, name = Budget(hospital.folder, policy, study), study.digest().hex()
    budget.check_affordable()
    spent = list(budget.spends().values())
    if policy.epsilon:
        whole = Spend(name, "training", study_rho(privacy), NAMING_SHARE * privacy.delta)
        before = total_epsilon(spent, policy.delta)
        after = total_epsilon([*(s for s in spent if s.study != name), whole], policy.delta)
        left = max(policy.epsilon - after, 0)
        say(f"  Its total goes from ε = {before:.3g} to {after:.3g}, at δ = {policy.delta:g}")
        say(f"  Of its budget of {policy.epsilon:g}, {left:.2f} is then left")
    else:
        say(f"  The site's {POLICY_FILE} sets no budget, so nothing limits its total over studies")
    for warning in (*weak_guarantee(privacy, patients), *[SHARED_NOISE] * privacy.shared_noise):
        alert("Warning", warning)
    columns = hospital.folder.path / "columns.json"
    if columns.exists() and not names_only(load_document(columns, SiteColumns).description):
        alert(
            "Warning",
            f"{columns} was described without privacy.epsilon. If it was sent, the levels and "
            "patterns that it lists are outside the guarantee.",
        )


def metrics_question(settings: Settings) -> str:
    if settings.privacy.epsilon:
        return "Add this site's test patients to the noisy evaluation, within the same ε?"
    return f"{SMALL_GROUP_RISK}\nShare this site's metrics with the consortium?"


def show_rerun_risks(hospital: Hospital, study: Study, site: Disclosure) -> list[str]:
    if site.limits.epsilon:  # the budget covers reruns
        return []
    risks = rerun_risks(hospital.folder, site.release(study), site.limits)
    for risk in risks:
        alert("Warning", f"As a rerun, {risk}.")
    return risks


def _show_metrics(settings: Settings, *, answered: bool) -> None:
    say(f"\nIts metrics, also said openly{'' if answered else ', if you agree below'}", "bold")
    say("  Its count of test rows, and how well the model does on them, calibrated and not")
    say("  Its count of training rows with each common pattern of modalities")
    for subgroup in settings.subgroups:
        say(f"  Which levels of the subgroup {subgroup!r} are common among its test rows")
    if answered:  # otherwise the question says it
        say(f"  {SMALL_GROUP_RISK}")


def _weaknesses(study: Study, limits: Privacy) -> list[str]:
    weaknesses = {
        "The coordinator will read this site's own sums.": not study.masked,
        "With two sites, each can work out the other's sums.": len(study.roster) == 2,
        f"min_count is {limits.min_count}, so a sum may rest on very few patients.": (
            limits.min_count < Privacy().min_count
        ),
    }
    return [text for text, holds in weaknesses.items() if holds]


def show_terms(study: Study) -> None:
    say(f"Run {study.run}: predict {study.settings.outcome}", "bold")
    changed = [
        entry for entry in changed_settings(study.settings) if not entry.startswith("outcome=")
    ]
    say(f"  Settings: {' '.join(changed) or 'the defaults'}")
    _show_fingerprints({member.name: member.identity for member in study.roster})
    say(f"  The study's fingerprint: {fingerprint(study.digest())}", "bold")


def show_description(description: Description, settings: Settings) -> None:
    if settings.privacy.epsilon:
        for modality in description.modalities:
            say(f"  {modality.name}: {', '.join(modality.columns)}")
        say(f"  The site's limit: min_sites {description.min_sites}")
        return
    for modality in description.modalities:
        columns = [
            *modality.numeric,
            *(f"{name} ({' / '.join(levels)})" for name, levels in modality.categorical.items()),
            *(f"{name} (no values)" for name in modality.empty),
        ]
        if modality.kind == "table":
            say(f"  {modality.name}: {', '.join(columns)}")
        else:
            named = modality.kind in ("codes", "wide") or not columns
            names = (
                [*map(repr, modality.terms), *columns] if named else [f"{len(columns)} features"]
            )
            say(f"  {modality.name} ({modality.kind}): {listed(names) or 'nothing common'}")
    patterns = ", ".join("+".join(pattern) for pattern in description.patterns)
    say(f"  Common patterns of modalities: {patterns or 'none'}")
    kind = {"binomial": "binary", "gaussian": "continuous", None: "no labels"}.get(
        description.family, f"the classes {' / '.join(description.classes)}"
    )
    event = f"; the event is {description.event_level}" if description.event_level else ""
    say(f"  The kind of outcome: {kind}{event}")
    say(
        f"  The site's limits: min_count {description.min_count}, min_sites {description.min_sites}"
    )


def show_roster(consortium: Consortium) -> None:
    register = consortium.register()
    say(f"Coordinator at {register.address}, until {_expiry(consortium.certificate.read_text())}")
    say(f"  Its authority: {fingerprint(consortium.authority_certificate.read_bytes())}")
    _show_fingerprints(
        {
            f"{name}, until {_expiry(site.certificate)}": site.enrolment.keys.identity
            for name, site in register.sites.items()
        }
    )


def _expiry(certificate: str) -> str:
    return f"{x509.load_pem_x509_certificate(certificate.encode()).not_valid_after_utc:%Y-%m-%d}"


def _show_fingerprints(identities: dict[str, bytes]) -> None:
    for name, identity in identities.items():
        say(f"  {fingerprint(identity)}  {name}")


def show_status(run: Path) -> None:
    status = read_status(run)
    if status.state == "running" and _abandoned(run):
        problem = "The coordinator ended without a word. Start it again to resume."
        status = replace(status, state="stopped", problem=problem)
    say(f"Run {status.run} is {status.state}, as of {status.updated}.", "bold")
    if status.state != "finished":
        say(f"Round {status.round}: {status.purpose}")
        for label, sites in (
            ("Connected", status.connected),
            ("Not connected", status.absent),
            ("Waiting for", status.waiting_for),
        ):
            say(f"{label}: {', '.join(sites) or 'none'}")
    if status.problem:
        say(status.problem)


def _abandoned(run: Path) -> bool:
    """A coordinator holds the folder's lock for as long as it lives."""
    from mosaic_server.job import LOCK

    try:
        with FileLock(run / LOCK, timeout=0):
            return read_status(run).state == "running"
    except OSError:  # the lock is held, or the folder is someone else's
        return False
