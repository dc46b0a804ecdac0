"""The URL and schema of each published file. Column names follow the publishers' documentation."""

from dataclasses import replace

from lambdafair.datasets._download import DataFile

_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_PROPUBLICA = (
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    "bafff5da3f2e45eca6c2d5055faad269defd135a"
)


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ADULT_TRAIN = DataFile(
    url=f"{_UCI}/adult/adult.data",
    shape=(32_561, 15),
    target="income",
    numeric=_split_names("age fnlwgt education_num capital_gain capital_loss hours_per_week"),
    names=_split_names("""
    age workclass fnlwgt education education_num marital_status occupation relationship race sex
    capital_gain capital_loss hours_per_week native_country income
    """),
    # The test file opens with a line that starts with "|".
    csv_options={"skipinitialspace": True, "na_values": "?", "comment": "|"},
)
ADULT_TEST = replace(ADULT_TRAIN, url=f"{_UCI}/adult/adult.test", shape=(16_281, 15))

COMPAS_INPUTS = _split_names(
    "sex age race juv_fel_count juv_misd_count juv_other_count priors_count c_charge_degree"
)
COMPAS = DataFile(
    url=f"{_PROPUBLICA}/compas-scores-two-years.csv",
    shape=(7_214, 53),
    target="two_year_recid",
    numeric=_split_names("""
    age juv_fel_count juv_misd_count juv_other_count priors_count days_b_screening_arrest is_recid
    two_year_recid
    """),
    text=("sex", "race", "c_charge_degree"),
)
COMPAS_VIOLENT = replace(
    COMPAS, url=f"{_PROPUBLICA}/compas-scores-two-years-violent.csv", shape=(4_743, 54)
)

GERMAN = DataFile(
    url=f"{_UCI}/statlog/german/german.data",
    shape=(1_000, 21),
    target="credit_risk",
    numeric=_split_names("""
    duration credit_amount installment_rate residence_since age existing_credits dependents
    credit_risk
    """),
    names=_split_names("""
    checking_status duration credit_history purpose credit_amount savings employment_since
    installment_rate personal_status other_debtors residence_since property age
    other_installment_plans housing existing_credits job dependents telephone foreign_worker
    credit_risk
    """),
    csv_options={"sep": r"\s+"},
)

_CRIME_NAMES = _split_names("""
    state county community communityname fold population householdsize racepctblack racePctWhite
    racePctAsian racePctHisp agePct12t21 agePct12t29 agePct16t24 agePct65up numbUrban pctUrban
    medIncome pctWWage pctWFarmSelf pctWInvInc pctWSocSec pctWPubAsst pctWRetire medFamInc
    perCapInc whitePerCap blackPerCap indianPerCap AsianPerCap OtherPerCap HispPerCap
    NumUnderPov PctPopUnderPov PctLess9thGrade PctNotHSGrad PctBSorMore PctUnemployed PctEmploy
    PctEmplManu PctEmplProfServ PctOccupManu PctOccupMgmtProf MalePctDivorce MalePctNevMarr
    FemalePctDiv TotalPctDiv PersPerFam PctFam2Par PctKids2Par PctYoungKids2Par PctTeen2Par
    PctWorkMomYoungKids PctWorkMom NumIlleg PctIlleg NumImmig PctImmigRecent PctImmigRec5
    PctImmigRec8 PctImmigRec10 PctRecentImmig PctRecImmig5 PctRecImmig8 PctRecImmig10
    PctSpeakEnglOnly PctNotSpeakEnglWell PctLargHouseFam PctLargHouseOccup PersPerOccupHous
    PersPerOwnOccHous PersPerRentOccHous PctPersOwnOccup PctPersDenseHous PctHousLess3BR
    MedNumBR HousVacant PctHousOccup PctHousOwnOcc PctVacantBoarded PctVacMore6Mos
    MedYrHousBuilt PctHousNoPhone PctWOFullPlumb OwnOccLowQuart OwnOccMedVal OwnOccHiQuart
    RentLowQ RentMedian RentHighQ MedRent MedRentPctHousInc MedOwnCostPctInc
    MedOwnCostPctIncNoMtg NumInShelters NumStreet PctForeignBorn PctBornSameState PctSameHouse85
    PctSameCity85 PctSameState85 LemasSwornFT LemasSwFTPerPop LemasSwFTFieldOps
    LemasSwFTFieldPerPop LemasTotalReq LemasTotReqPerPop PolicReqPerOffic PolicPerPop
    RacialMatchCommPol PctPolicWhite PctPolicBlack PctPolicHisp PctPolicAsian PctPolicMinor
    OfficAssgnDrugUnits NumKindsDrugsSeiz PolicAveOTWorked LandArea PopDens PctUsePubTrans
    PolicCars PolicOperBudg LemasPctPolicOnPatr LemasGangUnitDeploy LemasPctOfficDrugUn
    PolicBudgPerPop ViolentCrimesPerPop
    """)
CRIME_IDENTIFIERS = _CRIME_NAMES[:5]
CRIME = DataFile(
    url=f"{_UCI}/communities/communities.data",
    shape=(1_994, 128),
    target="ViolentCrimesPerPop",
    numeric=_CRIME_NAMES[5:],
    names=_CRIME_NAMES,
    csv_options={"na_values": "?"},
)
