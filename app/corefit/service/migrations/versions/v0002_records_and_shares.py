"""Keep a record's drawing, successor and deletion; index for shares; sort ids by bytes."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_IDS = {
    "jobs": ("id", "dataset_id"),
    "datasets": ("id",),
    "streams": ("id",),
    "inputs": ("job_id",),
    "parts": ("job_id",),
}
_LONGEST_LISTED = 4096


def upgrade() -> None:
    for name in ("superseded_by", "deletion", "listed_spec"):
        op.add_column("jobs", sa.Column(name, sa.Text()))
    op.add_column("jobs", sa.Column("drawing", sa.LargeBinary()))
    op.drop_index("jobs_by_status", "jobs")
    op.create_index("jobs_by_status", "jobs", ["status", "kind", "small", "owner", "id"])
    op.create_index("jobs_by_time", "jobs", ["owner", "created_at"])
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        for table, columns in _IDS.items():
            for column in columns:
                op.alter_column(table, column, type_=sa.Text(collation="C"))
    jobs = sa.table("jobs", *map(sa.column, ("id", "kind", "spec", "listed_spec")))
    is_long = (jobs.c.kind == "evaluation") & (sa.func.length(jobs.c.spec) > _LONGEST_LISTED)
    for job_id in connection.scalars(sa.select(jobs.c.id).where(is_long)).all():
        spec = json.loads(connection.scalar(sa.select(jobs.c.spec).where(jobs.c.id == job_id)))
        listed = json.dumps({name: value for name, value in spec.items() if name != "shape"})
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(listed_spec=listed))
