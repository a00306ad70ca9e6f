"""One dbt project, built by a Bash task and by Cosmos."""

import os

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from cosmos import ProfileConfig
from cosmos.operators.local import DbtRunLocalOperator

SHOP, DBT = os.environ["SHOP"], os.environ["SHOP_DBT"]

with DAG("nightly"):
    build = BashOperator(
        task_id="build",
        bash_command='cd "$SHOP" && $SHOP_DBT seed && $SHOP_DBT build --exclude countries revenue scores 2>&1',
    )
    build >> BashOperator(task_id="export", bash_command="true")

with DAG("shared_target"):
    BashOperator(task_id="test", cwd=SHOP, bash_command="$SHOP_DBT test --select no_ref")

with DAG("dbt"):
    DbtRunLocalOperator(
        task_id="shop",
        project_dir=SHOP,
        profile_config=ProfileConfig("shop", "dev", profiles_yml_filepath=f"{SHOP}/profiles.yml"),
        dbt_executable_path=DBT,
        select="revenue",
        append_env=True,
        install_deps=False,
        emit_datasets=False,
    )
