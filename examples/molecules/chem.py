"""A key function: every way to write one molecule gives the same text."""

from rdkit import Chem, rdBase


def canonical_smiles(smiles: str) -> str:
    with rdBase.BlockLogs():  # RDKit's messages quote the cell
        molecule = Chem.MolFromSmiles(smiles.strip())
    if molecule is None:
        raise ValueError("not a SMILES string")
    return Chem.MolToSmiles(molecule)
